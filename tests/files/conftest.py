import pytest

from softdtw.files import read


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write_and_read(content, name="table.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(folder / name, **options)

    return write_and_read
