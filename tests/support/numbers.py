"""The formula of a conversion in plain NumPy, and strategies for its arguments."""

import platform

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from support.arrays import random_values
from support.properties import one_in

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu"]
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]


def held_by(engine, dtypes):
    return [dtype for dtype in dtypes if engine.takes_bfloat16 or dtype != BFLOAT16]


def formula(x, dtype, scale=None, mean=None, std=None):
    with np.errstate(all="ignore"):
        if scale is mean is std is None:
            return x.astype(dtype)
        working = np.float64 if dtype == np.float64 else np.float32
        x = x.astype(working)
        for step, factor in ((np.multiply, scale), (np.subtract, mean), (np.divide, std)):
            x = x if factor is None else step(x, np.asarray(factor, working))
        return np.asarray(x).astype(dtype)


def quietened(x):
    """What a signalling NaN becomes in float16 depends on how NumPy was built, except on x86."""
    if platform.machine() == "x86_64" or x.dtype not in FLOATS:
        return x
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(x), np.array(np.nan, x.dtype), x)


def ties_of(integer):
    """Those that lie at or next to halfway between two bfloat16 or float32 numbers."""
    limits = np.iinfo(integer)
    ties = [
        2**n + odd * 2 ** (n - bits) for n in range(24, 64) for bits in (8, 24) for odd in (1, 3)
    ]
    near = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
    return [limits.min, limits.max, *[n for n in near if limits.min <= n <= limits.max]]


def near_ties(dtype):
    """Numbers that a narrow float gets wrong if they are rounded to float32 first, and others."""
    if np.dtype(dtype).kind != "f":
        return np.array([0, 1, *ties_of(dtype)], dtype)
    narrow = [
        np.arange(0x7C00, dtype="u2").view("f2"),
        np.arange(0x7F80, dtype="u2").view(BFLOAT16),
    ]
    ties = np.concatenate([(x[:-1].astype("f8") + x[1:].astype("f8")) / 2 for x in narrow])
    ties = np.append(ties, [65520, 2.0**128 - 2.0**119, 0, np.inf, 1e300, 1e-300])
    steps = [0, 2**-40, -(2**-40), 2**-22, -(2**-22), 2**-16, -(2**-16)]
    return np.concatenate([sign * ties * (1 + step) for sign in (1, -1) for step in steps])


def fitting(seed, shape, source, result):
    """Values of `source` that `result` takes: for a float, any bits or else ordinary numbers."""
    rng = np.random.default_rng(seed)
    if result.kind in "iu" and source.kind != "b":
        own = np.iinfo(source) if source.kind in "iu" else np.iinfo("i2")
        low, high = max(own.min, np.iinfo(result).min), min(own.max, np.iinfo(result).max)
        whole = rng.integers(low, high, shape, "i8" if low else "u8", endpoint=True)
        return np.asarray(whole if source.kind in "iu" else whole * 0.99).astype(source)
    if source in FLOATS and seed % 2:
        return np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-8, 4, shape)).astype(
            source
        )
    return quietened(random_values(seed, shape, source))


@st.composite
def conversions(draw, engine, shape, kept_axes):
    """The source's dtype, and `dtype` with any factors, which vary only along `kept_axes`."""
    usual = [np.dtype("u1")] * 5
    source = draw(st.sampled_from(usual + held_by(engine, REALS)))
    if draw(one_in(3)):
        return source, {"dtype": draw(st.sampled_from(held_by(engine, REALS)))}
    options = {"dtype": draw(st.sampled_from([np.dtype("f4")] * 2 + held_by(engine, FLOATS)))}
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    for name in draw(st.lists(st.sampled_from(["scale", "mean", "std"]), min_size=1, unique=True)):
        lengths = [n if i in kept_axes and draw(st.booleans()) else 1 for i, n in enumerate(shape)]
        while lengths[:1] == [1] and draw(st.booleans()):
            del lengths[0]
        options[name] = rng.uniform(0.01, 3, lengths) * rng.choice([1, 1, -1, 100])
    return source, options
