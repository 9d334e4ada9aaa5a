"""Reduces results of 20 GB on two Dask workers with 1 GB each, beside dask.array's functions."""

import statistics
import time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

import tilefill
from benchmarks.timing import Table

if TYPE_CHECKING:
    import dask.array


def _source(
    shape: tuple[int, ...], chunks: int | tuple[int, ...], dtype: DTypeLike
) -> "dask.array.Array":
    import dask.array as da

    def block(block_info: Any = None) -> np.ndarray:
        info = block_info[None]
        return np.full(info["chunk-shape"], sum(info["chunk-location"]) % 100, dtype)

    return da.map_blocks(block, chunks=da.core.normalize_chunks(chunks, shape), dtype=dtype)


def run() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster

    raster = _source((35_360, 35_360), 2210, np.float32)
    image = _source((40_800, 40_800, 3), (2550, 2550, 3), np.uint8)
    table = Table(
        "Dask: pad, upsample and reduce (s)",
        "source",
        "GB",
        "tilefill",
        "dask.array",
        "x dask.array",
    )
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster):
        for name, x in {"float32 raster": raster, "uint8 RGB image": image}.items():
            widths = [(16, 16), (16, 16), (0, 0)][: x.ndim]
            results = {
                "tilefill": tilefill.repeat(tilefill.pad(x, widths, "reflect"), 2, (0, 1)),
                "dask.array": da.repeat(da.repeat(da.pad(x, widths, "reflect"), 2, 1), 2, 0),
            }
            times: dict[str, list[float]] = {key: [] for key in results}
            answers = set()
            for _ in range(3):
                for key, result in results.items():
                    start = time.perf_counter()
                    answers.add((result.shape, result.max().compute()))
                    times[key].append(time.perf_counter() - start)
            assert len(answers) == 1, answers
            ours, theirs = map(statistics.median, times.values())
            table.row(name, results["tilefill"].nbytes / 1e9, ours, theirs, theirs / ours)
