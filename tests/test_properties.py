"""Every back end against NumPy, byte for byte, on random shapes, dtypes and layouts."""

import numpy as np
import pytest
from support import calls
from support.arrays import Placed, assert_same, random_dtype, random_shape, random_values
from support.properties import for_all

import tilefill
from tilefill import kernels


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_gathers_equal_numpy(engine, make_call):
    def check(random):
        dtype = random_dtype(random, engine)
        x = Placed(random, engine, random_shape(random, dtype), dtype)
        source, expected_source = x.array, x.expected
        if engine.on_host and source.ndim and source.size and random.randrange(10) == 0:
            source, expected_source = (
                np.broadcast_to(a[..., :1], a.shape) for a in (source, x.expected)
            )
        call, expected = make_call(random, expected_source)

        result = call(source)
        assert_same(engine.get(result), expected)
        if engine.on_host:
            assert result.flags.c_contiguous and result.flags.writeable and result.flags.owndata
            assert result.ctypes.data % 64 == 0

        out = Placed(random, engine, expected.shape, dtype)
        assert call(source, out=out.array) is out.array
        out.expected[...] = expected
        out.check()
        x.check()

    for_all(engine.examples, check)


@pytest.mark.parametrize("dtype", ["u1", "u2", "V3", "u4", "u8", "V16"])
def test_large_transposed_and_stepped_inputs(host, dtype):
    def check(random):
        shape = (random.choice([1, 9]), random.randint(8, 300), random.randint(8, 300))
        x = random_values(random, shape, np.dtype(dtype)).transpose(random.sample(range(3), 3))
        x = x[..., :: random.choice([1, 1, -1, 3])]
        assert_same(tilefill.tile(x, (3, 1, 1)), np.tile(x, (3, 1, 1)))
        assert_same(tilefill.pad(x, 2, "wrap"), np.pad(x, 2, "wrap"))
        expected = np.zeros(np.add(x.shape, 2), dtype)
        expected[1:-1, 1:-1, 1:-1] = x
        assert_same(tilefill.pad(x, 1, value=np.zeros((), dtype)), expected)

    for_all(4, check)


def test_fills_equal_numpy(engine):
    def check(random):
        dtype = random_dtype(random, engine)
        out = Placed(random, engine, random_shape(random, dtype, most_bytes=100_000), dtype)
        out.expected[...] = value = calls.random_colour(random, out.expected.shape, dtype)
        if random.randrange(3) == 0:
            value = engine.put(value)
        assert_same(engine.get(tilefill.full_like(out.array, value)), out.expected)
        assert tilefill.fill(out.array, value) is out.array
        out.check()

    for_all(engine.examples, check)


def test_out_may_overlap_the_input(engine):
    def check(random):
        dtype = random_dtype(random, engine)
        shape = [n + 2 for n in random_shape(random, dtype, random.randint(1, 3))]
        out = Placed(random, engine, shape, dtype)
        part = tuple(slice(start, start + n - 2) for n in shape for start in [random.randrange(3)])
        mode = random.choice(calls.MODES[1:])
        if min(shape) > 2:
            out.expected[...] = np.pad(out.expected[part], 1, mode)
            tilefill.pad(out.array[part], 1, mode, out=out.array)
            out.check()

    for_all(engine.examples // 3, check)


def test_padded_batches_equal_fill_then_paste(engine):
    def check(random):
        dtype = random_dtype(random, engine)
        longest = random_shape(random, dtype, random.randrange(4), most_bytes=6000)
        ragged = [random.randrange(3) > 0 for _ in longest]
        shapes = [
            tuple(
                random.randint(0, n) if varies else n
                for n, varies in zip(longest, ragged, strict=True)
            )
            for _ in range(random.choice([1, 2, 5, 12]))
        ]
        items = [Placed(random, engine, shape, dtype) for shape in shapes]
        side = random.choice(["left", "right"])
        multiples = [random.choice([1, 1, 4]) for _ in longest]
        fixed = [random.choice([None, None, None, random.randint(0, n + 2)]) for n in longest]
        shape = [
            -(-max(lengths) // multiple) * multiple if size is None else size
            for lengths, multiple, size in zip(
                zip(*shapes, strict=True), multiples, fixed, strict=True
            )
        ]
        out = Placed(random, engine, (len(items), *shape), dtype)
        out.expected[...] = value = calls.random_colour(random, out.expected.shape, dtype)
        mask = np.zeros(out.expected.shape[:2], bool)
        for i, item in enumerate(items):
            kept = item.expected[(*map(slice, shape), ...)]
            slot = [
                slice(size - n, size) if side == "left" else slice(n)
                for n, size in zip(kept.shape, shape, strict=True)
            ]
            out.expected[(i, *slot, ...)] = kept
            mask[(i, *slot[:1])] = True

        options = {"side": side, "multiple_of": multiples, "shape": fixed, "truncate": True}
        result = tilefill.pad_batch(
            [item.array for item in items], value, return_mask=bool(shape), **options
        )
        if shape:
            assert_same(engine.get(result[1]), mask)
        assert_same(engine.get(result[0] if shape else result), out.expected)
        from_host = random.randrange(2)
        sources = [item.expected if from_host else item.array for item in items]
        tilefill.pad_batch(sources, value, out=out.array, **options)
        out.check()

    for_all(engine.examples, check)


def _random_kernel(random, engine):
    dtype = random_dtype(random, engine)
    x = Placed(random, engine, random_shape(random, dtype, random.randint(1, 3), 2000), dtype)
    shape, source = x.expected.shape, x.expected
    factors = np.array([random.choice([1, 2, 3, 7]) for _ in shape])
    widths = np.array([[random.randint(0, min(max(n - 1, 0), 20)) for _ in "ba"] for n in shape])
    value = calls.random_colour(random, (), dtype)
    axis = random.randrange(len(shape))
    counts = np.array([random.randrange(5) for _ in range(shape[axis])], np.int32)
    mode = random.choice(["reflect", "symmetric"])
    padded = np.full(np.add(shape, widths.sum(1)), value)
    padded[tuple(slice(w, w + n) for (w, _), n in zip(widths, shape, strict=True))] = source
    name, inputs, attrs, expected = random.choice(
        [
            (
                "Fill",
                {"dims": np.array(shape), "value": engine.put(value)},
                {},
                np.full(shape, value),
            ),
            ("ZerosLike", {}, {}, np.zeros(shape, dtype)),
            ("Tile", {"multiples": factors}, {}, np.tile(source, factors)),
            (
                "BroadcastTo",
                {"shape": np.array([3, *shape])},
                {},
                np.stack([source] * 3, dtype=dtype),
            ),
            ("Pad", {"paddings": widths, "constant_value": engine.put(value)}, {}, padded),
            ("MirrorPad", {"paddings": widths}, {"mode": mode}, np.pad(source, widths, mode)),
            (
                "Repeat",
                {"repeats": factors[0]},
                {"axis": axis},
                np.repeat(source, factors[0], axis),
            ),
            ("Repeat", {"repeats": factors[0]}, {"axis": None}, np.repeat(source, factors[0])),
            ("Repeat", {"repeats": counts}, {"axis": axis}, np.repeat(source, counts, axis)),
        ]
    )
    return kernels.configure(
        name, inputs if name == "Fill" else {"input": x.array, **inputs}, attrs
    ), expected


def test_any_split_in_any_order_equals_the_whole(engine):
    def check(random):
        kernel, expected = _random_kernel(random, engine)
        windows = [kernel.window]
        if random.randrange(2):  # interleave, so that windows have steps
            axis, step = random.randrange(expected.ndim), random.randint(2, 3)
            bounds, size = list(kernel.window), expected.shape[axis]
            windows = [
                kernels.Window([*bounds[:axis], (start, size, step), *bounds[axis + 1 :]])
                for start in range(min(step, size))
            ]
        for _ in range(2):
            axis = random.choice([None, *range(expected.ndim)])
            windows = [
                piece for window in windows for piece in window.split(random.randint(1, 3), axis)
            ]
        random.shuffle(windows)
        out = Placed(random, engine, expected.shape, expected.dtype)
        for window in windows:
            kernel.run(out.array, window)
            out.expected[window.slices] = expected[window.slices]
            out.check()
        assert_same(out.expected, expected)

    for_all(engine.examples, check)
