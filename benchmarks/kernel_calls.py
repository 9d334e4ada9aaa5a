"""What each way to run a kernel costs, on tensors so small that this is all there is."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.small import COUNTS, NEW_SHAPES, in_turn
from benchmarks.timing import Table, check_bytes, race
from benchmarks.workloads import noise
from tilefill import Quantization, QuantizedArray, kernels

ONE = np.ones(1, np.float32)
WIDTHS = np.array([[0, 0], [0, 0], [1, 2], [1, 2]])
PADS, REPS = WIDTHS.T.flatten(), np.array([1, 1, 2, 2])

# From an array to a kernel's name, inputs and attrs, and NumPy's function with its arguments.
SINGLE_RUNS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "Fill": lambda x: (
        ({"dims": np.array(x.shape), "value": ONE[0]}, {}),
        (np.full, x.shape, ONE[0]),
    ),
    "Tile": lambda x: (({"input": x, "multiples": REPS}, {}), (np.tile, x, REPS)),
    "Repeat": lambda x: (
        ({"input": x, "repeats": COUNTS[len(x)]}, {"axis": 0}),
        (np.repeat, x, COUNTS[len(x)], 0),
    ),
    "Pad": lambda x: (({"input": x, "paddings": WIDTHS}, {}), (np.pad, x, WIDTHS)),
    "onnx.Pad": lambda x: (
        ({"data": x, "pads": PADS}, {"mode": "edge"}),
        (np.pad, x, WIDTHS, "edge"),
    ),
    "onnx.Expand": lambda x: (
        ({"input": x, "shape": np.array([2, 1, 1, 1, 1])}, {}),
        (lambda: np.broadcast_to(x, (2, *x.shape)).copy(),),
    ),
    "onnx.ConstantOfShape": lambda x: (
        ({"input": np.array(x.shape)}, {"value": ONE}),
        (np.full, x.shape, ONE[0]),
    ),
}


def _single_runs() -> None:
    table = Table("kernels.run on ever new shapes (µs)", "kernel", "tilefill", "NumPy", "x NumPy")
    arrays = [noise(shape, np.float32) for shape in NEW_SHAPES]
    for name, arguments in SINGLE_RUNS.items():
        pairs = list(map(arguments, arrays))
        contenders = {
            "tilefill": in_turn([functools.partial(kernels.run, name, *x) for x, _ in pairs]),
            "NumPy": in_turn([functools.partial(*call) for _, call in pairs]),
        }
        check_bytes(contenders)
        mine, other = race(contenders, rounds=15, seconds=0.04).values()
        table.row(name, mine, other, other / mine)


def _configured() -> None:
    import torch

    libraries: dict[str, Callable[..., Any]] = {
        "NumPy": lambda *shape: np.ones(shape, np.float32),
        "QuantizedArray": lambda *shape: QuantizedArray(np.ones(shape, "i1"), Quantization(1, 0)),
        "PyTorch": lambda *shape: torch.ones(shape),
        "quantized PyTorch": lambda *shape: torch.quantize_per_tensor(
            torch.ones(shape), 1, 0, torch.qint8
        ),
    }
    columns = "bind", "with a window", "run", "with a window", "ndarray.fill", "Tensor.fill_"
    table = Table("configured kernels that write (4, 4) (µs)", "kernel", *columns)
    window = kernels.Window([(1, 3), (0, 4)])
    for library, ones in libraries.items():
        for name, inputs in {
            "Fill": {"dims": [4, 4], "value": ones()},
            "Tile": {"input": ones(2, 2), "multiples": [2, 2]},
        }.items():
            kernel, out = kernels.configure(name, inputs), ones(4, 4)
            calls = [
                kernel.bind(out),
                kernel.bind(out, window),
                functools.partial(kernel.run, out),
                functools.partial(kernel.run, out, window),
                functools.partial(np.ones((4, 4), np.float32).fill, 1),
                functools.partial(torch.ones(4, 4).fill_, 1),
            ]
            table.row(f"{name}, {library}", *race(dict(enumerate(calls)), rounds=15).values())


def run() -> None:
    _single_runs()
    _configured()
