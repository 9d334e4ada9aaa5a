"""Random calls of the array functions, each with what NumPy gives."""

import math

import numpy as np

import tilefill
from support.arrays import random_values

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def _factors(random, x, count):
    factors = [
        random.choice([1, 1, 2, 2, 3, 4, 5, 9, 32, 100, 700]) if random.randrange(60) < 59 else 0
        for _ in range(count)
    ]
    while (
        max(x.size, 1) * x.itemsize * math.prod(filter(None, factors)) > 400_000
        and max(factors) > 1
    ):
        factors[factors.index(max(factors))] //= 2
    return factors


def tile(random, x):
    reps = _factors(random, x, random.randrange(x.ndim + 2))
    return lambda a, **out: tilefill.tile(a, reps, **out), np.tile(x, reps)


def expand(random, x):
    extra = random.randrange(3)
    factors = _factors(random, x, x.ndim + extra)
    shape = [f if n == 1 else n for n, f in zip((1,) * extra + x.shape, factors, strict=True)]
    return lambda a, **out: tilefill.expand(a, shape, **out), np.broadcast_to(x, shape)


def repeat(random, x):
    if x.ndim == 0 or random.randrange(5) == 0:
        (count,) = _factors(random, x, 1)
        return lambda a, **out: tilefill.repeat(a, count, **out), np.repeat(x, count)
    axes = random.sample(range(-x.ndim, 0), random.randint(1, x.ndim))
    counts, expected = _factors(random, x, len(axes)), x
    for axis, count in zip(axes, counts, strict=True):
        expected = np.repeat(expected, count, axis)
    return lambda a, **out: tilefill.repeat(a, counts, tuple(axes), **out), expected


def repeat_by_counts(random, x):
    axis = random.choice([None, *range(x.ndim)])
    rng = np.random.default_rng(random.randrange(2**32))
    counts = rng.integers(
        0, _factors(random, x, 1)[0] + 1, x.size if axis is None else x.shape[axis]
    )
    counts[rng.random(len(counts)) < random.choice([0, 0, 0.9])] = 0
    return lambda a, **out: tilefill.repeat(a, counts, axis, **out), np.repeat(x, counts, axis)


def _widths(random, x):
    choices = [0, 0, 1, 1, 2, 3, 9, 40, 600]
    widths = [
        [random.choice(choices), random.choice(choices)] if random.randrange(4) else [0, 0]
        for _ in x.shape
    ]
    while (
        math.prod(n + sum(w) for n, w in zip(x.shape, widths, strict=True)) * x.itemsize > 400_000
    ):
        widest = max(widths, key=max)
        widest[widest.index(max(widest))] //= 2
    return widths


def pad_from_edges(random, x):
    mode = random.choice(MODES[1:])
    widths = [pair if n else [0, 0] for n, pair in zip(x.shape, _widths(random, x), strict=True)]
    expected = np.pad(x, widths, mode) if x.ndim else x
    return lambda a, **out: tilefill.pad(a, widths, mode, **out), expected


def random_colour(random, shape, dtype):
    trailing = shape[len(shape) - random.choice([0, 0, *range(len(shape) + 1)]) :]
    return random_values(random, [random.choice([n, n, 1]) for n in trailing], dtype)


def pad_with_value(random, x):
    widths = _widths(random, x)
    expected = np.empty([n + sum(w) for n, w in zip(x.shape, widths, strict=True)], x.dtype)
    expected[...] = value = random_colour(random, expected.shape, x.dtype)
    expected[(*[slice(w[0], w[0] + n) for n, w in zip(x.shape, widths, strict=True)], ...)] = x
    return lambda a, **out: tilefill.pad(a, widths, value=value, **out), expected


def pad_by_side(random, x):
    widths = _widths(random, x)
    values = random_values(random, random.choice([(2,), (x.ndim, 1), (x.ndim, 2)]), x.dtype)
    # np.pad would take the constants through Python scalars, which loses bits; so it pads indices.
    pool = np.concatenate([values.reshape(-1), x.reshape(-1)], dtype=x.dtype)
    indices = values.size + np.arange(x.size).reshape(x.shape)
    if x.ndim:
        indices = np.pad(
            indices, widths, constant_values=np.arange(values.size).reshape(values.shape)
        )
    expected = pool[indices.reshape(-1)].reshape(indices.shape)
    return lambda a, **out: tilefill.pad(a, widths, constant_values=values, **out), expected


CALLS = [tile, expand, repeat, repeat_by_counts, pad_from_edges, pad_with_value, pad_by_side]
