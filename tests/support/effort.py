"""How much of the suite runs. `make test` takes a seeded sample, and `make test-all` everything."""

import collections
import math
import os
import zlib

# The share of each property's draws, and of each test's costly cases. Above 1, more is drawn.
EFFORT = float(os.environ.get("TILEFILL_TEST_EFFORT", "0.3"))


def left_out(items):
    """The cases marked `costly` that are not in the sample. Each test keeps one at least."""
    grids = collections.defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("costly"):
            grids[item.path, item.originalname, mark.args].append(item)
    return {
        item
        for cases in grids.values()
        for item in sorted(cases, key=_lot)[math.ceil(len(cases) * EFFORT) :]
    }


def _lot(item):
    return zlib.crc32(item.name.encode())
