"""Seeded random calls of every function, in any layout, beside NumPy and a plain fill."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import tilefill
import tilefill.numpy
from benchmarks.timing import Contender, Table, check_bytes, geometric_mean, race, save, seeds

CALLS = 400
SMALLEST, LARGEST = 32 << 10, 48 * 10**6  # bytes of a result
DTYPES = ("uint8", "int16", "float16", "float32", "int64", "complex128")
MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
KINDS = ("full", "copy", "expand", "tile", "repeat", "counts", *MODES)
LAYOUTS = ("C",) * 6 + ("Fortran", "permuted", "cropped", "flipped")

Shape = tuple[int, ...]


class Call(NamedTuple):
    kind: str
    layout: str
    text: str
    ours: Contender
    numpy: Contender
    # tilefill.numpy's function, if it has one, and our own for a result in the same order
    mirror: tuple[Contender, Contender] | None


def _shape(rng: np.random.Generator, rank: int, elements: float) -> Shape:
    """A third of the axes are 1 to 5 long, and the others share the rest."""
    is_long = rng.random(rank) > 1 / 3
    is_long[rng.integers(rank)] = True
    lengths = rng.integers(1, 6, rank).astype(float)
    rest = max(1.0, elements / lengths[~is_long].prod())
    lengths[is_long] = rest ** rng.dirichlet([4] * is_long.sum())
    return tuple(max(1, round(length)) for length in lengths)


def _source(rng: np.random.Generator, shape: Shape, dtype: str, layout: str) -> np.ndarray:
    def noise(shape: Any) -> np.ndarray:
        return rng.integers(0, 250, shape, np.uint8).astype(dtype)

    if layout == "cropped":
        return noise([n + rng.integers(1, 9) for n in shape])[tuple(map(slice, shape))]
    if layout == "flipped":
        return np.flip(noise(shape), rng.integers(len(shape)))
    order = {"Fortran": np.arange(len(shape))[::-1], "permuted": rng.permutation(len(shape))}
    axes = order.get(layout, np.arange(len(shape)))
    return noise([shape[axis] for axis in axes]).transpose(np.argsort(axes))


def _arguments(rng: np.random.Generator, kind: str, rank: int, size: float) -> tuple[Shape, Any]:
    """The source's shape and the arguments after it, for a result of about `size` elements."""
    axis, count = int(rng.integers(rank)), int(rng.choice([2, 2, 3, 4, 5, 8, 16, 50]))
    if kind == "tile":
        reps = rng.choice([1, 1, 2, 3, 4, 8], rank).tolist()
        reps[axis] = count
        return _shape(rng, rank, size / math.prod(reps)), (tuple(reps),)
    if kind == "repeat":
        return _shape(rng, rank, size / count), (count, axis)
    if kind == "counts":
        shape = _shape(rng, rank, size / count)
        return shape, (rng.integers(0, 2 * count + 1, shape[axis]), axis)
    shape = _shape(rng, rank, size)
    if kind == "expand":
        kept = [n if i != axis and rng.random() < 0.7 else 1 for i, n in enumerate(shape)]
        return tuple(kept), (shape,)
    if kind in MODES:
        widths = rng.choice([0, 0, 1, 1, 2, 3, 5, 16], (rank, 2)) * (rng.random((rank, 1)) < 0.7)
        widths[axis, rng.integers(2)] += not widths.any()
        return shape, (tuple(map(tuple, widths.tolist())), kind)
    return shape, ()


# For each kind: our function, and NumPy's way to the same gapless result.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "copy": (tilefill.copy, np.ndarray.copy),
    "expand": (tilefill.expand, lambda x, shape: np.broadcast_to(x, shape).copy()),
    "tile": (tilefill.tile, np.tile),
    "repeat": (tilefill.repeat, np.repeat),
    "counts": (tilefill.repeat, np.repeat),
    **dict.fromkeys(MODES, (tilefill.pad, np.pad)),
}


def _draw(rng: np.random.Generator) -> Call:
    kind, dtype, layout = (str(rng.choice(choices)) for choices in (KINDS, DTYPES, LAYOUTS))
    size = math.exp(rng.uniform(math.log(SMALLEST), math.log(LARGEST))) / np.dtype(dtype).itemsize
    shape, arguments = _arguments(rng, kind, int(rng.integers(1, 5)), size)
    if kind == "full":
        ours, theirs, given, layout = tilefill.full, np.full, (shape, 7, np.dtype(dtype)), "C"
    else:
        (ours, theirs), given = _FUNCTIONS[kind], (_source(rng, shape, dtype, layout), *arguments)
    shown = [
        f"0 to {a.max()}" if isinstance(a, np.ndarray) else a for a in arguments if a is not kind
    ]
    text = " ".join(map(str, [kind, layout, dtype, shape, *shown]))
    mirror = _mirror(ours, given) if ours.__name__ in tilefill.numpy.__all__ else None
    return Call(kind, layout, text, lambda: ours(*given), lambda: _gapless(theirs(*given)), mirror)


def _mirror(ours: Callable[..., Any], given: tuple[Any, ...]) -> tuple[Contender, Contender]:
    as_numpy = getattr(tilefill.numpy, ours.__name__)
    options = {"order": "F"} if ours is tilefill.pad and given[0].flags.fnc else {}
    own = functools.partial(ours, *given, **options)
    return functools.partial(as_numpy, *given), own


def _gapless(result: np.ndarray) -> np.ndarray:
    return result if result.flags.c_contiguous else result.copy()


def draw_calls(seed: int, count: int) -> Iterator[Call]:
    rng = np.random.default_rng(seed)
    while count:
        call = _draw(rng)
        if SMALLEST <= call.ours().nbytes <= LARGEST:
            count -= 1
            yield call


def measure(call: Call) -> tuple[float, float]:
    """The speed-up over NumPy, and the time over that of a plain fill."""
    contenders = {"tilefill": call.ours, "NumPy": call.numpy}
    check_bytes(contenders)
    nbytes, byte = call.ours().nbytes, np.dtype(np.uint8)
    contenders["fill"] = lambda: tilefill.full(nbytes, 7, byte)
    times = race(contenders, rounds=5, seconds=0.002)
    return times["NumPy"] / times["tilefill"], times["tilefill"] / times["fill"]


def _report(seed: int) -> dict[str, list[tuple[float, float]]]:
    groups, results = defaultdict(list), {}
    for call in draw_calls(seed, CALLS):
        results[call.text] = ratios = measure(call)
        for group in ("all", call.kind, f"{call.layout} source"):
            groups[group].append(ratios)
    columns = "calls", "x NumPy", "% below 0.95x", "worst", "time over a fill"
    table = Table(f"random calls, seed {seed}", "kind", *columns)
    for group in ("all", *KINDS, *[f"{layout} source" for layout in dict.fromkeys(LAYOUTS)]):
        gains, costs = zip(*groups[group], strict=True)
        slower = 100 * sum(gain < 0.95 for gain in gains) / len(gains)
        table.row(
            group, str(len(gains)), geometric_mean(gains), slower, min(gains), geometric_mean(costs)
        )
    table = Table("the slowest of them", "call", "x NumPy", "time over a fill")
    for text in sorted(results, key=results.__getitem__)[:5]:
        table.row(text, *results[text])
    return {kind: groups[kind] for kind in KINDS}


def as_numpy() -> None:
    table = Table("tilefill.numpy, time over our own functions", "seed", "calls", "mean", "median")
    for seed in seeds():
        costs = []
        for call in draw_calls(seed, CALLS):
            if call.mirror:
                contenders = dict(zip(("mirror", "own"), call.mirror, strict=True))
                check_bytes({**contenders, "NumPy": call.numpy})
                times = race(contenders, rounds=5, seconds=0.002)
                costs.append(times["mirror"] / times["own"])
        table.row(str(seed), str(len(costs)), geometric_mean(costs), float(np.median(costs)))


def run() -> None:
    save("random", [_report(seed) for seed in seeds()])
