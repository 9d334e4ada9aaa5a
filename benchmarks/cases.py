"""Everything beside the main table: views, batches, tensors, streaming, scale."""

import itertools
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import tilefill
from benchmarks.limit import limit
from benchmarks.timing import Contender, Table, check_bytes, race
from benchmarks.workloads import cpu_workloads, noise
from tilefill import _tilefill_native


def _against_numpy(
    table: Table, name: str, ours: Contender, theirs: Contender, check: bool = True
) -> float:
    contenders = {"tilefill": ours, "NumPy": theirs}
    if check:
        check_bytes(contenders)
    times = race(contenders)
    table.row(name, times["tilefill"], times["NumPy"], times["NumPy"] / times["tilefill"])
    return times["NumPy"] / times["tilefill"]


def views() -> None:
    table = Table("views and strings (µs)", "call", "tilefill", "NumPy", "x NumPy")
    big = np.ones((8192, 8192), np.float32)
    for name, out in {"256 MB": big, "a strided region": big[1000:3000, 1000:5000:2]}.items():
        _against_numpy(
            table,
            f"fill {name}",
            lambda out=out: tilefill.fill(out, 2),
            lambda out=out: out.fill(2),
            False,
        )
    del big, out
    words = np.array(
        [f"token {n}" * (n % 4) for n in range(90_000)], np.dtypes.StringDType()
    ).reshape(300, 300)
    inputs = {"strings": words, "objects": words.astype(object)}
    for dtype in (np.uint8, np.float32):
        x, name = noise((1500, 1500), dtype), np.dtype(dtype).name
        inputs |= {
            f"transposed {name}": x.T,
            f"reversed {name}": x[::-1, ::-1],
            f"stepped {name}": x[::2, ::2],
        }
    for (name, x), (operation, arguments) in itertools.product(
        inputs.items(), [("tile", ((4, 1),)), ("repeat", (2, 1)), ("pad", (8, "edge"))]
    ):
        ours, theirs = getattr(tilefill, operation), getattr(np, operation)
        _against_numpy(
            table,
            f"{operation} {name}",
            lambda f=ours, x=x, a=arguments: f(x, *a),
            lambda f=theirs, x=x, a=arguments: f(x, *a),
        )


def _fill_then_paste(items: Sequence[Any], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    batch = np.full((len(items), *shape), 0, dtype)
    if len(shape) == 1:
        for i, item in enumerate(items):
            batch[i, : len(item)] = item
    else:
        for i, item in enumerate(items):
            batch[(i, *map(slice, item.shape))] = item
    return batch


def batches() -> None:
    import torch

    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 50_000, n) for n in rng.integers(16, 513, 256)]
    tensors = [torch.from_numpy(a) for a in arrays]
    images = [
        noise((3, h, w), np.float32)
        for h, w in zip(rng.integers(750, 801, 16), rng.integers(1200, 1334, 16), strict=True)
    ]
    table = Table(
        "padded batches (µs)",
        "items",
        "tilefill",
        "NumPy loop",
        "pad_sequence",
        "x loop",
        "x pad_sequence",
    )
    for name, items, given, multiples in [
        ("256 arrays of 16 to 512", arrays, arrays, 1),
        ("the same as tensors", arrays, tensors, 1),
        ("the same as lists", *[[a.tolist() for a in arrays]] * 2, 1),
        (
            "256 lists of up to 4096",
            *[[rng.integers(0, 50_000, n).tolist() for n in rng.integers(1, 4097, 256)]] * 2,
            1,
        ),
        ("16 images to multiples of 32", images, images, (1, 32, 32)),
    ]:
        model = tilefill.pad_batch(items, multiple_of=multiples)
        contenders: dict[str, Contender] = {
            "tilefill": lambda given=given, m=multiples: tilefill.pad_batch(given, multiple_of=m),
            "NumPy": lambda items=items, shape=model.shape[1:], dtype=model.dtype: _fill_then_paste(
                items, shape, dtype
            ),
        }
        if items is arrays:
            contenders["pad_sequence"] = lambda: torch.nn.utils.rnn.pad_sequence(
                tensors, batch_first=True
            )
        check_bytes(contenders)
        times = race(contenders)
        peers = times["NumPy"], times.get("pad_sequence")
        table.row(
            name, times["tilefill"], *peers, *[peer and peer / times["tilefill"] for peer in peers]
        )


def _after(before: Callable[[], object], call: Contender) -> Callable[[], float]:
    """A contender that is timed call by call, each right after `before`."""

    def measure() -> float:
        times = []
        for _ in range(15):
            before()
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        time.sleep(0.03)
        return 1e6 * statistics.median(times)

    measure.times_itself = True  # type: ignore[attr-defined]
    return measure


def tensors() -> None:
    import torch

    scratch = torch.empty(2**17)
    columns = (
        "NumPy in",
        "tensor in",
        "ratio",
        "NumPy in, after torch",
        "tensor in, after torch",
        "ratio",
    )
    table = Table(
        "tensors, alone and right after a parallel torch operation (µs)", "workload", *columns
    )
    for workload in cpu_workloads():
        plain, tensor = (
            workload.with_tilefill(),
            workload.with_tilefill(torch.from_numpy(workload.x)),
        )
        check_bytes({"NumPy": plain, "tensor": tensor})
        a, b, c, d = race(
            {
                "a": plain,
                "b": tensor,
                "c": _after(scratch.zero_, plain),
                "d": _after(scratch.zero_, tensor),
            }
        ).values()
        table.row(workload.name, a, b, b / a, c, d, d / c)


def streaming() -> None:
    table = Table(
        "write, then read the result (µs)", "size", "as shipped", "never streaming", "ratio"
    )
    isa, thread_bytes, stream_bytes = _tilefill_native.tuning()

    def write_then_read(nbytes: int, threshold: int) -> np.int64:
        _tilefill_native.tune(isa, thread_bytes, threshold)
        return tilefill.full(nbytes // 8, 3).max()

    for multiple in (0.5, 1, 1.5, 2, 4, 8):
        nbytes = int(stream_bytes * multiple)
        a, b = race(
            {t: lambda n=nbytes, t=t: write_then_read(n, t) for t in (stream_bytes, 2**62)}
        ).values()
        table.row(f"{nbytes >> 20} MiB", a, b, a / b)
    _tilefill_native.tune(isa, thread_bytes, stream_bytes)


def scale() -> None:
    table = Table(
        "ten times the size: growth",
        "workload",
        "MB",
        "time",
        "limit's time",
        "peak beyond the result, kB",
    )
    for one, ten in zip(cpu_workloads(), cpu_workloads(10), strict=True):
        tracemalloc.start()
        nbytes = ten.with_tilefill()().nbytes
        extra = tracemalloc.get_traced_memory()[1] - nbytes
        tracemalloc.stop()
        calls = one.with_tilefill(), ten.with_tilefill(), limit(nbytes // 10), limit(nbytes)
        a, b, c, d = (race({"limit": call}, rounds=5)["limit"] for call in calls)
        table.row(one.name, nbytes / 1e6, b / a, d / c, extra / 1e3)


def pauses() -> None:
    threads = tilefill.get_num_threads()
    columns = "call", "one thread", f"{threads} threads", "ratio"
    table = Table("calls 3 ms apart, so that the workers sleep (µs)", *columns)

    def time_after_work(call: Contender, threads: int) -> float:
        tilefill.set_num_threads(threads)
        end = time.perf_counter() + 0.003
        while (start := time.perf_counter()) < end:
            continue
        call()
        return 1e6 * (time.perf_counter() - start)

    for kibibytes in (256, 512, 1024, 2048, 4096, 16384):
        x = noise((kibibytes, 1024), np.uint8)
        for name, call in {
            "full": lambda x=x: tilefill.full_like(x, 7),
            "pad": lambda x=x: tilefill.pad(x, 1),
        }.items():
            turns = [[time_after_work(call, n) for n in (1, threads)] for _ in range(100)]
            alone, shared = np.median(turns, axis=0)
            table.row(f"{name}, {kibibytes} KiB", alone, shared, shared / alone)


def busy() -> None:
    threads = tilefill.get_num_threads()
    table = Table(
        "beside a busy process on every core (µs)",
        "workload",
        "one thread",
        f"{threads} threads",
        "ratio",
    )
    cores = os.sched_getaffinity(0)
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in cores]
    try:
        for hog, core in zip(hogs, cores, strict=True):
            os.sched_setaffinity(hog.pid, {core})
        for workload in cpu_workloads():
            call = workload.with_tilefill()
            a, b = race(
                {
                    n: lambda n=n, call=call: (tilefill.set_num_threads(n), call())
                    for n in (1, threads)
                },
                seconds=0.06,
            ).values()
            table.row(workload.name, a, b, b / a)
    finally:
        for hog in hogs:
            hog.kill()
