"""Strategies for arrays in any layout, and comparison byte for byte."""

import math
import types
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from support.properties import one_in

try:
    import ml_dtypes

    _EXTRA = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4]
except ImportError:
    _EXTRA = []

DEVICE_DTYPES = ["u1", "i2", "f4", "i8", "c16"]
HOST_DTYPES = [
    *DEVICE_DTYPES * 3,
    *["?", "f2", ">i4", "M8[s]", "m8[ns]", "S3", "U5", "V7", "V12", "V33", "V70", "V5000"],
    [("a", "u1"), ("b", "<f4")],
    *_EXTRA,
]
REFERENCE_DTYPES = [object, np.dtypes.StringDType()]


def dtypes(engine):
    references = REFERENCE_DTYPES * 2 * (engine.backend == "numpy")
    names = HOST_DTYPES + references if engine.on_host else DEVICE_DTYPES
    return st.sampled_from([np.dtype(name) for name in names])


def names_of(dtype):
    """Every way to say `dtype` that np.zeros understands."""

    def is_understood(name):
        try:
            return np.zeros(0, name).dtype == dtype
        except TypeError:
            return False

    holder = types.SimpleNamespace(dtype=dtype)  # as jax.numpy's names are
    names = [dtype, dtype.str, dtype.name, dtype.type, type(dtype), dtype.descr, holder]
    names += [dtype.char] * (dtype.isbuiltin == 1)
    return st.sampled_from(list(filter(is_understood, [*names, bool, int, float, complex, object])))


_RANKS = st.sampled_from([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5])
_LENGTHS = st.sampled_from([1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 70, 150, 700, 3000] * 3 + [0])


@st.composite
def shapes(draw, dtype, rank=None, most_bytes=12_000):
    """Mostly short axes, with some long enough for the vector loops."""
    shape = [draw(_LENGTHS) for _ in range(draw(_RANKS) if rank is None else rank)]
    while (
        math.prod(filter(None, shape)) * dtype.itemsize > most_bytes and max(shape, default=0) > 1
    ):
        shape[draw(st.sampled_from([i for i, n in enumerate(shape) if n > 1]))] //= 2
    return tuple(shape)


def image_shapes(side):
    """Many short rows under long axes, as the byte shuffles need. About `side` squared pixels."""
    lengths = st.integers(side * 3 // 4, side * 5 // 4)
    return st.tuples(lengths, lengths, st.sampled_from([3, 2, 4, 1]))


def random_values(seed, shape, dtype, misalignment=0):
    """Any bits at all, so NaN payloads too."""
    rng = np.random.default_rng(seed)
    if dtype.hasobject:
        words = [str(n) * (n % 9) for n in rng.integers(0, 1000, math.prod(shape)).tolist()]
        return np.array(words, dtype).reshape(shape)
    top = 2 if dtype.kind == "b" else 8 if dtype.name == "int4" else 256
    data = rng.integers(0, top, misalignment + math.prod(shape) * dtype.itemsize, np.uint8)
    if dtype.kind == "U":
        data[misalignment:].view("u4")[:] %= 0xD000
    return data[misalignment:].view(dtype).reshape(shape)


class Layout(NamedTuple):
    order: list  # of the axes in memory, outermost first
    steps: list  # 0 is a broadcast axis
    margins: list  # elements skipped between rows
    before: int  # guard elements, which also vary the alignment
    misalignment: int  # in bytes


@st.composite
def layouts(draw, rank, steps):
    """Plain, or odd on one axis, which leaves the fast paths on, or odd on all."""
    order, axis_steps, margins = list(range(rank)), [1] * rank, [0] * rank
    odd_axes = draw(st.sampled_from([[], [], [-1], [-1], order[:1], order, order])) if rank else []
    for axis in odd_axes:
        axis_steps[axis] = draw(st.sampled_from(steps))
        margins[axis] = int(draw(one_in(3)))
    if len(odd_axes) > 1 and draw(st.booleans()):
        order = draw(st.permutations(order))
    misalignment = draw(st.sampled_from([0, 0, 0, 1, 3]))
    return Layout(order, axis_steps, margins, draw(st.integers(1, 70)), misalignment)


class Placed:
    """A view in a larger array: `array` in the engine's library, mirrored by `expected`."""

    def __init__(self, engine, shape, dtype, layout, seed, values=None):
        self._engine, self._layout, self._shape = engine, layout, tuple(shape)
        self._outer = [
            (shape[axis] * abs(layout.steps[axis]) if layout.steps[axis] else min(shape[axis], 1))
            + layout.margins[axis]
            for axis in layout.order
        ]
        size = layout.before + math.prod(self._outer) + 70
        self._mirror = random_values(seed, (size,), dtype, layout.misalignment)
        if values is not None:
            self._view(self._mirror)[...] = values
        self._memory = engine.put(self._mirror)
        if engine.on_host:
            self._mirror = self._mirror.copy()
        self.expected, self.array = self._view(self._mirror), self._view(self._memory)

    def _view(self, memory):
        order, steps, margins, before, _ = self._layout
        slices = [
            slice(margins[axis], None, steps[axis] or 1)
            if steps[axis] >= 0
            else slice(None, margins[axis] - 1 if margins[axis] else None, steps[axis])
            for axis in order
        ]
        block = memory[before : before + math.prod(self._outer)].reshape(tuple(self._outer))
        block, axes = block[(*slices, ...)], tuple(np.argsort(order).tolist())
        block = block.permute(axes) if hasattr(block, "permute") else block.transpose(axes)
        return np.broadcast_to(block, self._shape) if 0 in steps else block

    def check(self):
        """The view holds what `expected` does, and nothing around it has changed."""
        assert_same(self._engine.get(self._memory), self._mirror)

    def __repr__(self):
        view = self.expected
        return f"<{view.dtype} {view.shape} strides={view.strides} on {self._engine.backend}>"


@st.composite
def arrays(draw, engine, shape, dtype, *, values=None, may_broadcast=False):
    """A Placed, of random bits unless `values` are given."""
    steps = [1, 2, -1, -1, -2] if engine.reverses else [1, 1, 2]
    layout = draw(layouts(len(shape), steps + [0] * (may_broadcast and engine.on_host)))
    return Placed(engine, shape, np.dtype(dtype), layout, draw(st.integers(0, 2**16)), values)


def assert_same(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.hasobject:
        assert actual.tolist() == expected.tolist()
    elif actual.tobytes() != expected.tobytes():
        first = np.flatnonzero(
            np.frombuffer(actual.tobytes(), "u1") != np.frombuffer(expected.tobytes(), "u1")
        )[0]
        raise AssertionError(f"byte {first} of {expected.nbytes} differs; shape {expected.shape}")
