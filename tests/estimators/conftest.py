from tests.support.small_search import small_search as small_search
