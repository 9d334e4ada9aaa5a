"""How small batches scale when several threads make them. That needs free-threaded Python."""

import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import tilefill
from benchmarks.small_batches import collated_by_hand
from benchmarks.timing import Table

BATCHES, ROUNDS, SECONDS = 64, 9, 0.1
Kind = Callable[[np.ndarray], Any]


def _batches(seed: int, rows: int, kind: Kind) -> list[list[dict[str, Any]]]:
    rng = np.random.default_rng(seed)

    def sample() -> dict[str, Any]:
        ids = rng.integers(0, 50_000, rng.integers(1, 101))
        return {"ids": kind(ids), "labels": kind(ids + 1), "class": len(ids)}

    return [[sample() for _ in range(rows)] for _ in range(BATCHES)]


def _rate(collate: Callable[[Any], Any], threads: int, rows: int, kind: Kind) -> float:
    """Batches a second. As in a loader, threads share the collator, and each has its samples."""
    start = threading.Barrier(threads)

    def work(seed: int) -> float:
        batches, count = _batches(seed, rows, kind), 0
        start.wait()
        began = time.perf_counter()
        while (spent := time.perf_counter() - began) < SECONDS:
            for samples in batches:
                collate(samples)
            count += BATCHES
        return count / spent

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


def run() -> None:
    counts = [count for count in (1, 2, 4, 8) if count <= max(2, os.cpu_count() or 1)]
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    table = Table(
        f"Threads that collate text, {'with' if has_gil else 'without'} the GIL",
        "samples",
        "µs on 1",
        *[f"x on {count}" for count in counts[1:]],
    )
    ours = tilefill.Collate({"ids": 0, "labels": -100}, mask="mask")
    for name, collate, rows, kind in [
        ("8 of lists", ours, 8, np.ndarray.tolist),
        ("8 of arrays", ours, 8, np.asarray),
        ("32 of lists", ours, 32, np.ndarray.tolist),
        ("8 of lists, NumPy by hand", collated_by_hand, 8, np.ndarray.tolist),
    ]:
        for samples in _batches(0, rows, kind):
            batch, expected = collate(samples), collated_by_hand(samples)
            assert all(np.array_equal(batch[key], each) for key, each in expected.items())
        rounds = [[_rate(collate, count, rows, kind) for count in counts] for _ in range(ROUNDS)]
        gains = [statistics.median(own[i] / own[0] for own in rounds) for i in range(len(counts))]
        table.row(name, 1e6 / statistics.median(own[0] for own in rounds), *gains[1:])
