"""The hunt for slow layouts: random permutations on one thread, and what ran for the worst."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import tilefill
from benchmarks.timing import Table, check_bytes, geometric_mean, race, seeds
from benchmarks.workloads import noise

CALLS = 150
SMALLEST, LARGEST = 128 << 10, 16 << 20  # bytes of a result
SHORT = (2, 2, 3, 3, 4, 5, 7, 8, 14, 16)
DTYPES = ("uint8", "uint8", "float16", "float32", "float32", "int64", "complex128")
CASTS = (
    ("uint8", "float32"),
    ("uint8", "float32"),
    ("uint8", "float16"),
    ("int16", "float32"),
    ("float32", "float16"),
    ("float64", "float32"),
    ("int32", "int64"),
)


class Permutation(NamedTuple):
    source: np.ndarray
    axes: tuple[int, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.source.dtype} {self.source.shape} as {self.axes} to {self.dtype}"


def _draw(rng: np.random.Generator, powers_of_two: bool) -> Permutation:
    """Up to three axes are long."""
    held, made = rng.choice(CASTS) if rng.random() < 1 / 3 else [rng.choice(DTYPES)] * 2
    dtype, rank = np.dtype(made), rng.integers(2, 7)
    elements = SMALLEST * (LARGEST / SMALLEST) ** rng.random() / dtype.itemsize
    long = rng.integers(1, min(rank, 3) + 1)
    short = rng.choice(SHORT, rank - long).tolist()
    rest = (elements / math.prod(short)) ** rng.dirichlet([4] * long)
    shape = rng.permutation([*short, *[max(2, round(length)) for length in rest]])
    if powers_of_two:  # as most of a model's sizes are; rows then compete for the cache's sets
        shape = np.where(shape > 3, 2 ** np.log2(shape).round().astype(int), shape)
    return Permutation(noise(tuple(shape), held), tuple(rng.permutation(rank).tolist()), dtype)


def draw_permutations(seed: int, count: int, powers_of_two: bool) -> Iterator[Permutation]:
    rng = np.random.default_rng(seed)
    while count:
        source, axes, dtype = drawn = _draw(rng, powers_of_two)
        if axes != tuple(sorted(axes)) and SMALLEST <= source.size * dtype.itemsize <= LARGEST:
            count -= 1
            yield drawn


class Result(NamedTuple):
    over_plain: float  # the same call on the array in its own order
    numpy: float
    pytorch: float
    converts: bool
    name: str
    explanation: str


def measure(permutation: Permutation) -> Result:
    import torch

    source, axes, dtype = permutation
    view = source.transpose(axes)
    tensor, like = torch.from_numpy(view), torch.from_numpy(np.empty(0, dtype))
    contenders = {
        "tilefill": functools.partial(tilefill.copy, view, dtype=dtype),
        "NumPy": functools.partial(view.astype, dtype, order="C"),
        "torch": lambda: tensor.to(like, memory_format=torch.contiguous_format, copy=True),
    }
    check_bytes(contenders)
    contenders["plain"] = functools.partial(tilefill.copy, source, dtype=dtype)
    ours, numpy, pytorch, plain = race(contenders, rounds=5, seconds=0.001).values()
    explanation = tilefill.explain(tilefill.copy, view, dtype=dtype)
    converts = dtype != source.dtype
    return Result(
        ours / plain, numpy / ours, pytorch / ours, converts, str(permutation), explanation
    )


def hunt(title: str, powers_of_two: bool) -> None:
    results = {
        seed: list(map(measure, draw_permutations(seed, CALLS, powers_of_two))) for seed in seeds()
    }
    columns = "over a plain copy", "worst", "x NumPy", "x PyTorch", "% below either", "least"
    table = Table(title, "calls", *columns)
    for seed, own in results.items():
        for name, kinds in {"all": (False, True), "moved": (False,), "converted": (True,)}.items():
            costs, numpy, pytorch = zip(*[r[:3] for r in own if r.converts in kinds], strict=True)
            gains = np.minimum(numpy, pytorch)
            means = map(geometric_mean, (numpy, pytorch))
            row = geometric_mean(costs), max(costs), *means, 100 * np.mean(gains < 1), min(gains)
            table.row(f"seed {seed}, {name}", *row)
    everything = [result for own in results.values() for result in own]
    worst = sorted(everything, reverse=True)[:5] + sorted(everything, key=lambda r: min(r[1:3]))[:5]
    for result in worst:
        print(
            f"\n{result.name}: {result.over_plain:.1f} plain copies, {result.numpy:.2f}x NumPy, "
            f"{result.pytorch:.2f}x PyTorch\n{result.explanation}"
        )


def run() -> None:
    hunt("random permutations", powers_of_two=False)
    hunt("the same, with sizes of 3 or a power of two", powers_of_two=True)
