"""Interleaved timing and plain tables."""

import gc
import statistics
import sys
import time

import numpy as np

# These keep their threads spinning after a call, which would slow whoever is timed next.
SPINNERS = {"PyTorch", "JAX", "OpenCV", "ONNX Runtime", "TensorFlow", "pad_sequence", "limit"}
geometric_mean = statistics.geometric_mean


def check_bytes(contenders, to_numpy=np.asarray, oracle="NumPy"):
    expected = to_numpy(contenders[oracle]())
    for name, call in contenders.items():
        result = to_numpy(call())
        same = (
            result.tolist() == expected.tolist()
            if expected.dtype.hasobject
            else result.tobytes() == expected.tobytes()
        )
        assert result.shape == expected.shape and same, f"{name} differs from {oracle}"


def race(contenders, rounds=9, seconds=0.01, wait=lambda: None):
    """Median microseconds for each call. Each round times every contender for about `seconds`."""
    samples = {name: [] for name in contenders}
    calls = {}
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
                latest = call()  # alive, so that `wait` can find it
                wait()
                del latest
                each = (time.perf_counter() - start) / count
                samples[name].append(each * 1e6)
                calls[name] = max(1, int(seconds / each))
            if name in SPINNERS:
                time.sleep(0.05)
    gc.enable()
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def number(value):
    if value is None:
        return "-"
    return (
        value
        if isinstance(value, str)
        else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    )


class Table:
    """Prints Markdown a row at a time, which also shows progress."""

    def __init__(self, title, *columns):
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

    def row(self, name, *values):
        cells = [
            number(value).rjust(width) for value, width in zip(values, self.widths[1:], strict=True)
        ]
        print("| " + " | ".join([name.ljust(self.widths[0]), *cells]) + " |")
        sys.stdout.flush()
