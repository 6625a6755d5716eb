"""The columns that a band keeps in one row.

This is integer arithmetic in the part of Python that both Numba and Triton compile, so each device
uses this one definition. Its numbers need 64 bits.
"""


def band_columns(row: int, n: int, m: int, radius: int, rise: int, run: int) -> tuple[int, int]:
    """`(start, stop)` for a row of a pair of n × m cells. Neither falls from one row to the next.

    The band follows the slanted diagonal and always leaves a path. It keeps the cells within
    `radius` of the diagonal, and those whose slope from both corners, relative to the diagonal's,
    is between `run / rise` and `rise / run`.
    """
    height, width = n - 1, m - 1
    # A cell is within the radius when |column · height - row · width| is at most half of `reach`.
    longer = max(height, width)
    reach = max(2 * min(radius, longer) * min(height, width), longer)
    behind, divisor = row * width, max(2 * height, 1)
    start = (max(2 * behind - reach, 0) + divisor - 1) // divisor
    last = (2 * behind + reach) // divisor
    if rise > run:
        ahead, gentle, steep = (height - row) * width, max(height, 1) * rise, max(height, 1) * run
        start = min(
            start, max((behind * run + gentle - 1) // gentle, width - ahead * rise // steep)
        )
        last = max(last, min(behind * rise // steep, width - (ahead * run + gentle - 1) // gentle))
    return start, min(last + 1, m)
