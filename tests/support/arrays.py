"""Random arrays in random layouts, and comparison byte for byte."""

import math

import numpy as np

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


def random_dtype(random, engine):
    if not engine.on_host:
        return np.dtype(random.choice(DEVICE_DTYPES))
    return np.dtype(random.choice(HOST_DTYPES + REFERENCE_DTYPES * 2 * (engine.backend == "numpy")))


def random_shape(random, dtype, rank=None, most_bytes=12_000):
    """Mostly short axes, with some long enough for the vector loops."""
    rank = random.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5]) if rank is None else rank
    lengths = [1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 70, 150, 700, 3000]
    shape = [random.choice(lengths) if random.randrange(50) < 49 else 0 for _ in range(rank)]
    while (
        math.prod(filter(None, shape)) * dtype.itemsize > most_bytes and max(shape, default=0) > 1
    ):
        shape[random.choice([i for i, n in enumerate(shape) if n > 1])] //= 2
    return tuple(shape)


def random_values(random, shape, dtype):
    """Any bits at all, so NaN payloads too, from an address that may be unaligned."""
    rng = np.random.default_rng(random.randrange(2**32))
    if dtype.hasobject:
        words = [str(n) * (n % 9) for n in rng.integers(0, 1000, math.prod(shape)).tolist()]
        return np.array(words, dtype).reshape(shape)
    offset = random.choice([0, 0, 0, 1, 3])
    top = 2 if dtype.kind == "b" else 8 if dtype.name == "int4" else 256
    data = rng.integers(0, top, offset + math.prod(shape) * dtype.itemsize, np.uint8)
    if dtype.kind == "U":
        data[offset:].view("u4")[:] %= 0xD000
    return data[offset:].view(dtype).reshape(shape)


class Placed:
    """A view of `shape` in a larger array, in the engine's library and mirrored in NumPy."""

    def __init__(self, random, engine, shape, dtype):
        plain = random.randrange(2) == 0
        rank = len(shape)
        order = (
            list(range(rank)) if plain or random.randrange(2) else random.sample(range(rank), rank)
        )
        steps = [1, 1, 1, 2, -1, -2] if engine.reverses else [1, 1, 2]
        slices, outer = [], []
        for axis in order:
            step, margin = (1, 0) if plain else (random.choice(steps), random.choice([0, 0, 1]))
            span = shape[axis] * abs(step)
            outer.append(span + margin)
            slices.append(
                slice(margin, None, step)
                if step > 0
                else slice(None, margin - 1 if margin else None, step)
            )
        # Guard elements on both sides, which also vary the alignment.
        before, size = random.randrange(1, 70), math.prod(outer)
        self.memory = random_values(random, (before + size + 70,), dtype)
        self._engine = engine
        self._device_memory = engine.put(self.memory)
        if engine.on_host:
            self.memory = self.memory.copy()

        def view(memory):
            block = memory[before : before + size].reshape(tuple(outer))[(*slices, ...)]
            axes = tuple(np.argsort(order).tolist())
            return block.permute(axes) if hasattr(block, "permute") else block.transpose(axes)

        self.expected, self.array = view(self.memory), view(self._device_memory)

    def check(self):
        """The view holds what `expected` does, and nothing around it has changed."""
        assert_same(self._engine.get(self._device_memory), self.memory)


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
