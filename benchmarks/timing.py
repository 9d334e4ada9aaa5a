"""Interleaved timing and plain tables."""

import gc
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

# One call to time. It usually returns an array of some library; if it has a true `times_itself`
# attribute, it returns its own time in microseconds instead.
Contender = Callable[[], Any]
Label = TypeVar("Label", bound=str | int)
Cell = str | float | None

# These keep their threads spinning after a call, which would slow whoever is timed next.
SPINNERS = {"PyTorch", "JAX", "OpenCV", "ONNX Runtime", "TensorFlow", "pad_sequence", "limit"}
RESULTS = Path("build/benchmarks")
geometric_mean = statistics.geometric_mean


def seeds() -> list[int]:
    """One for each run of a suite that draws its calls."""
    return [int(seed) for seed in os.environ.get("SEEDS", "21 22 23").split()]


def save(name: str, results: object) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(results))


def check_bytes(
    contenders: Mapping[str, Contender],
    to_numpy: Callable[[Any], np.ndarray] = np.asarray,
    oracle: str = "NumPy",
) -> None:
    expected = to_numpy(contenders[oracle]())
    for name, call in contenders.items():
        result = expected if name == oracle else to_numpy(call())
        same = (
            result.tolist() == expected.tolist()
            if expected.dtype.hasobject
            else result.tobytes() == expected.tobytes()
        )
        assert result.shape == expected.shape and same, f"{name} differs from {oracle}"


def race(
    contenders: Mapping[Label, Contender],
    rounds: int = 9,
    seconds: float = 0.01,
    wait: Callable[[], None] = lambda: None,
    rest: float = 0.05,
) -> dict[Label, float]:
    """Median microseconds for each call. Each round times every contender for about `seconds`,
    and waits for `rest` seconds after one of the SPINNERS."""
    samples: dict[Label, list[float]] = {name: [] for name in contenders}
    calls: dict[Label, int] = {}
    gc.disable()
    for _ in range(rounds + 1):
        for name, call in contenders.items():
            if getattr(call, "times_itself", False):
                samples[name].append(call())
            else:
                count = calls.get(name, 1)
                for _ in range(count):  # caches and cores take milliseconds to settle after a pause
                    call()
                wait()
                start = time.perf_counter()
                for _ in range(count - 1):
                    call()
                latest = call()  # kept, because `wait` finds only the JAX arrays still alive
                wait()
                del latest
                each = (time.perf_counter() - start) / count
                samples[name].append(each * 1e6)
                calls[name] = max(1, int(seconds / each))
            if name in SPINNERS:
                time.sleep(rest)
    gc.enable()
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def number(value: Cell) -> str:
    if value is None:
        return "-"
    return (
        value
        if isinstance(value, str)
        else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    )


class Table:
    """Prints Markdown a row at a time, which also shows progress."""

    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [34] + [max(len(column), 8) for column in columns[1:]]
        print(f"\n### {title}\n")
        self.row(*columns)
        print(
            "|"
            + "|".join(
                "-" * (width + 1) + (":" if i else "-") for i, width in enumerate(self.widths)
            )
            + "|"
        )

    def row(self, name: str, *values: Cell) -> None:
        cells = [
            number(value).rjust(width) for value, width in zip(values, self.widths[1:], strict=True)
        ]
        print("| " + " | ".join([name.ljust(self.widths[0]), *cells]) + " |")
        sys.stdout.flush()
