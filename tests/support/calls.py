"""Strategies for calls of the array functions on `x`, each with what NumPy gives."""

import math

import numpy as np
from hypothesis import strategies as st

import tilefill
from support.arrays import Placed, arrays
from support.engines import HOST
from support.properties import one_in

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
_FACTORS = st.sampled_from([1, 1, 2, 2, 3, 4, 5, 9, 32, 100, 700] * 5 + [0])
_WIDTHS = st.sampled_from([0, 0, 1, 1, 2, 3, 9, 40, 600])


class Call:
    def __init__(self, expected, function, *arguments, **options):
        self.expected, self._function = expected, function
        self._arguments, self._options = arguments, options

    def __call__(self, x, **out):
        def given(argument):
            return argument.array if isinstance(argument, Placed) else argument

        options = {name: given(option) for name, option in self._options.items()}
        return self._function(x, *map(given, self._arguments), **options, **out)

    def __repr__(self):
        options = [f"{name}={option!r}" for name, option in self._options.items()]
        listed = ", ".join(["x", *map(repr, self._arguments), *options])
        return f"{self._function.__name__}({listed})"


def _most_bytes(x):
    return max(400_000, 3 * x.nbytes)


def _factors(draw, x, count):
    factors = [draw(_FACTORS) for _ in range(count)]
    while (
        max(x.size, 1) * x.itemsize * math.prod(filter(None, factors)) > _most_bytes(x)
        and max(factors) > 1
    ):
        factors[factors.index(max(factors))] //= 2
    return factors


def _widths(draw, x):
    widths = [[0, 0] if draw(one_in(3)) else [draw(_WIDTHS), draw(_WIDTHS)] for _ in x.shape]
    while math.prod(_padded_shape(x, widths)) * x.itemsize > _most_bytes(x):
        pairs = [pair for pair in widths if any(pair)]
        lengths = [n for n, pair in zip(x.shape, widths, strict=True) if any(pair)]
        _, widest = max(zip(lengths, pairs, strict=True), key=lambda e: sum(e[1]) / (e[0] + 1))
        widest[widest.index(max(widest))] //= 2
    return widths


def _padded_shape(x, widths):
    return [n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)]


@st.composite
def colours(draw, engine, shape, dtype):
    """A value that broadcasts over `shape`, on the host or on the engine's device."""
    rank = min(len(shape), draw(st.sampled_from([0, 1, 1, *range(len(shape) + 1)])))
    own = [1 if draw(one_in(4)) else n for n in shape[len(shape) - rank :]]
    return draw(arrays(engine if draw(one_in(3)) else HOST, own, dtype, may_broadcast=True))


@st.composite
def tile(draw, engine, x):
    reps = _factors(draw, x, draw(st.integers(0, x.ndim + 1)))
    return Call(np.tile(x, reps), tilefill.tile, reps)


@st.composite
def expand(draw, engine, x):
    lengths = (1,) * draw(st.integers(0, 2)) + x.shape
    factors = _factors(draw, x, len(lengths))
    shape = [factor if n == 1 else n for n, factor in zip(lengths, factors, strict=True)]
    return Call(np.broadcast_to(x, shape), tilefill.expand, shape)


@st.composite
def repeat(draw, engine, x):
    if x.ndim == 0 or draw(one_in(5)):
        (count,) = _factors(draw, x, 1)
        return Call(np.repeat(x, count), tilefill.repeat, count)
    axes = draw(st.lists(st.integers(-x.ndim, -1), min_size=1, unique=True))
    counts, expected = _factors(draw, x, len(axes)), x
    for axis, count in zip(axes, counts, strict=True):
        expected = np.repeat(expected, count, axis)
    return Call(expected, tilefill.repeat, counts, tuple(axes))


@st.composite
def repeat_by_counts(draw, engine, x):
    axis = draw(st.sampled_from([None, *range(x.ndim)]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    counts = rng.integers(0, _factors(draw, x, 1)[0] + 1, x.size if axis is None else x.shape[axis])
    if draw(one_in(3)):
        counts[rng.random(len(counts)) < 0.9] = 0
    home = engine if draw(one_in(3)) else HOST
    dtype = draw(st.sampled_from(["i8", "i8", "i2"] + [">i4", "u8"] * home.on_host))
    placed = draw(arrays(home, counts.shape, dtype, values=counts))
    return Call(np.repeat(x, counts, axis), tilefill.repeat, placed, axis)


@st.composite
def pad_from_edges(draw, engine, x):
    mode = draw(st.sampled_from(MODES[1:]))
    widths = [pair if n else [0, 0] for n, pair in zip(x.shape, _widths(draw, x), strict=True)]
    return Call(np.pad(x, widths, mode) if x.ndim else x, tilefill.pad, widths, mode)


@st.composite
def pad_with_value(draw, engine, x):
    widths = _widths(draw, x)
    expected = np.empty(_padded_shape(x, widths), x.dtype)
    value = draw(colours(engine, expected.shape, x.dtype))
    expected[...] = value.expected
    expected[(*[slice(w[0], w[0] + n) for n, w in zip(x.shape, widths, strict=True)], ...)] = x
    return Call(expected, tilefill.pad, widths, value=value)


@st.composite
def pad_by_side(draw, engine, x):
    widths = _widths(draw, x)
    home = engine if draw(one_in(3)) else HOST
    shape = draw(st.sampled_from([(2,), (x.ndim, 1), (x.ndim, 2)]))
    placed = draw(arrays(home, shape, x.dtype, may_broadcast=True))
    # np.pad would take the constants through Python scalars, which loses bits; so it pads indices.
    values = placed.expected
    pool = np.concatenate([values.reshape(-1), x.reshape(-1)], dtype=x.dtype)
    indices = values.size + np.arange(x.size).reshape(x.shape)
    if x.ndim:
        indices = np.pad(indices, widths, constant_values=np.arange(values.size).reshape(shape))
    expected = pool[indices.reshape(-1)].reshape(indices.shape)
    return Call(expected, tilefill.pad, widths, constant_values=placed)


CALLS = [tile, expand, repeat, repeat_by_counts, pad_from_edges, pad_with_value, pad_by_side]
