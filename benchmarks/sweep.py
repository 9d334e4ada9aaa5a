"""Throughput over sizes, units, counts and row lengths, to find cliffs."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

import tilefill
from benchmarks.limit import limit
from benchmarks.timing import Contender, Table, race
from benchmarks.workloads import noise

_BYTES = 6_000_000
_Row = TypeVar("_Row")


def _gigabytes_per_second(call: Contender) -> float:
    return call().nbytes / 1e3 / race({"tilefill": call}, rounds=5, seconds=0.003)["tilefill"]


def _grid(
    title: str,
    rows: Sequence[_Row],
    columns: Sequence[int],
    make_call: Callable[[_Row, int], Contender],
) -> None:
    table = Table(f"{title} (GB/s, results of 6 MB)", "", *map(str, columns))
    for row in rows:
        table.row(str(row), *[_gigabytes_per_second(make_call(row, column)) for column in columns])


def sizes() -> None:
    table = Table("full, by size (GB/s)", "bytes", "limit", "tilefill", "NumPy")
    for nbytes in [2**power for power in range(6, 31)]:
        calls: dict[str, Contender] = {
            "limit": limit(nbytes),
            "tilefill": lambda n=nbytes // 4: tilefill.full(n, 1.5, np.float32),
            "NumPy": lambda n=nbytes // 4: np.full(n, 1.5, np.float32),
        }
        table.row(f"{nbytes:,}", *[nbytes / 1e3 / time for time in race(calls, rounds=5).values()])


def shapes() -> None:
    units = [1, 2, 3, 4, 5, 6, 8, 12, 15, 16, 17, 24, 32, 33, 48, 64]

    def repeat(unit: int, count: int) -> Contender:
        x = noise((_BYTES // unit // count, unit), np.uint8)
        return lambda: tilefill.repeat(x, count, 0)

    def by_counts(unit: int, mean: int) -> Contender:
        x = noise((_BYTES // unit // mean, unit), np.uint8)
        counts = np.random.default_rng(0).integers(0, 2 * mean + 1, len(x))
        return lambda: tilefill.repeat(x, counts, 0)

    def by_row_length(kind: str, length: int) -> Contender:
        operation, dtype = kind.split(", ")
        growth = {"upsample": 4, "tile": 3}.get(operation, (length + 2) ** 2 / length**2)
        x = noise(
            (max(1, int(_BYTES / np.dtype(dtype).itemsize / length**2 / growth)), length, length),
            dtype,
        )
        if operation == "upsample":
            return lambda: tilefill.repeat(x, 2, (1, 2))
        if operation == "tile":
            return lambda: tilefill.tile(x, 3)
        return lambda: tilefill.pad(x, ((0, 0), (1, 1), (1, 1)), operation)

    _grid("repeat: bytes in a unit by count", units, [2, 3, 4, 5, 7, 8, 11, 16, 23, 32], repeat)
    _grid(
        "repeat by counts: bytes in a unit by mean count",
        [1, 3, 4, 8, 12, 32, 64],
        [1, 2, 8, 32, 200],
        by_counts,
    )
    kinds = [
        f"{op}, {dtype}"
        for op in ("constant", "reflect", "edge", "upsample", "tile")
        for dtype in ("uint8", "float32")
    ]
    _grid(
        "square maps: pad by 1, upsample or tile, by row length",
        kinds,
        [2, 4, 7, 14, 28, 56, 112, 224, 1000],
        by_row_length,
    )
