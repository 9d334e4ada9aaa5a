"""Every back end against NumPy, byte for byte, with any shape, dtype and layout of each operand."""

import numpy as np
import pytest
from hypothesis import strategies as st
from support import calls
from support.arrays import arrays, assert_same, dtypes, image_shapes, names_of, shapes
from support.engines import HOST, tuned
from support.properties import for_all, one_in

import tilefill
from tilefill import kernels

NARROW_DTYPES = st.sampled_from(["u1", "u1", "i2", "f4"])


def check_call(draw, engine, make_call, shape, dtype):
    x = draw(arrays(engine, shape, dtype, may_broadcast=True), label="x")
    call = draw(make_call(engine, x.expected), label="call")
    result = call(x.array)
    assert_same(engine.get(result), call.expected)
    if engine.on_host:
        assert result.flags.c_contiguous and result.flags.writeable and result.flags.owndata
        assert result.ctypes.data % 64 == 0

    out = draw(arrays(engine, call.expected.shape, dtype), label="out")
    assert call(x.array, out=out.array) is out.array
    out.expected[...] = call.expected
    out.check()
    x.check()


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_gathers_equal_numpy(engine, make_call):
    def check(draw):
        dtype = draw(dtypes(engine))
        check_call(draw, engine, make_call, draw(shapes(dtype)), dtype)

    for_all(engine.examples, check)


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_gathers_of_images_equal_numpy(host, make_call):
    def check(draw):
        check_call(draw, host, make_call, draw(image_shapes(100)), draw(NARROW_DTYPES))

    for_all(40 if make_call is calls.pad_with_value else 12, check)


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_gathers_of_sources_in_any_axis_order_equal_numpy(host, make_call):
    """Up to several tiles of the source, often with short axes."""

    def check(draw):
        dtype = np.dtype(draw(st.sampled_from(["u1", "i2", "V3", "f4", "i8", "c16"])))
        shape = draw(shapes(dtype, draw(st.integers(2, 4)), most_bytes=500_000))
        x = draw(arrays(host, shape, dtype)).array
        x = x.transpose(draw(st.permutations(range(x.ndim))))
        call = draw(make_call(host, x), label="call")
        assert_same(call(x), call.expected)
        assert_same(tilefill.copy(x), x.copy())

    for_all(12, check)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("make_call", calls.CALLS)
def test_gathers_large_enough_for_threads_of_their_own_accord(make_call, streaming):
    def check(draw):
        check_call(draw, HOST, make_call, draw(image_shapes(1100)), draw(NARROW_DTYPES))

    with tuned(streaming=streaming):
        for_all(4, check)


def test_a_reversed_colour_or_out(engine):
    image, widths = np.ones((480, 640, 3), "u1"), ((8, 8), (8, 8), (0, 0))
    rgb, x = np.array([10, 20, 30], "u1"), engine.put(image)
    expected = np.full((496, 656, 3), rgb[::-1])
    expected[8:-8, 8:-8] = image
    assert_same(engine.get(tilefill.pad(x, widths, value=rgb[::-1])), expected)
    if engine.reverses:
        out = engine.put(np.zeros_like(expected))
        tilefill.pad(x, widths, value=rgb, out=out[..., ::-1])
        assert_same(engine.get(out), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "V3", "u4", "u8", "V16"])
def test_large_transposed_and_stepped_inputs(host, dtype):
    def check(draw):
        shape = draw(st.tuples(st.sampled_from([1, 9]), *[st.integers(8, 300)] * 2))
        x = draw(arrays(host, shape, dtype)).array.transpose(draw(st.permutations(range(3))))
        assert_same(tilefill.tile(x, (3, 1, 1)), np.tile(x, (3, 1, 1)))
        assert_same(tilefill.pad(x, 2, "wrap"), np.pad(x, 2, "wrap"))
        expected = np.zeros(np.add(x.shape, 2), dtype)
        expected[1:-1, 1:-1, 1:-1] = x
        assert_same(tilefill.pad(x, 1, value=np.zeros((), dtype)), expected)

    for_all(5, check)


def test_fills_equal_numpy(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        shape = draw(shapes(dtype, most_bytes=100_000) | image_shapes(200 // (dtype.itemsize + 1)))
        out = draw(arrays(engine, shape, dtype), label="out")
        value, name = (
            draw(calls.colours(engine, shape, dtype), label="value"),
            draw(names_of(dtype)),
        )
        out.expected[...] = value.expected
        assert_same(engine.get(tilefill.full_like(out.array, value.array)), out.expected)
        filled = tilefill.full(shape, value.array, name, like=out.array)
        assert_same(engine.get(filled), out.expected)
        assert_same(engine.get(tilefill.zeros_like(out.array, name)), np.zeros(shape, name))
        assert tilefill.fill(out.array, value.array) is out.array
        out.check()

    for_all(engine.examples, check)


def test_out_may_overlap_the_input(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        shape = [max(n, 1) + 2 for n in draw(shapes(dtype, draw(st.integers(1, 3))))]
        out = draw(arrays(engine, shape, dtype), label="out")
        starts = [draw(st.integers(0, 2), label="start") for _ in shape]
        part = tuple(slice(start, start + n - 2) for start, n in zip(starts, shape, strict=True))
        mode = draw(st.sampled_from(calls.MODES[1:]))
        out.expected[...] = np.pad(out.expected[part], 1, mode)
        tilefill.pad(out.array[part], 1, mode, out=out.array)
        out.check()

    for_all(engine.examples // 3, check)


@st.composite
def batches(draw, engine, dtype):
    """Items that differ on some axes."""
    longest = draw(shapes(dtype, draw(st.integers(0, 3)), most_bytes=6000))
    lengths = [st.just(n) if draw(one_in(3)) else st.integers(0, n) for n in longest]
    return [
        draw(arrays(engine, draw(st.tuples(*lengths)), dtype, may_broadcast=True))
        for _ in range(draw(st.sampled_from([1, 2, 5, 12])))
    ]


def test_padded_batches_equal_fill_then_paste(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        items = draw(batches(engine, dtype), label="items")
        longest = np.max([item.expected.shape for item in items], 0).tolist()
        options = st.fixed_dictionaries(
            {
                "side": st.sampled_from(["right", "left"]),
                "multiple_of": st.tuples(*[st.sampled_from([1, 1, 4]) for _ in longest]),
                "shape": st.tuples(*[st.none() | st.integers(0, n + 2) for n in longest]),
                "truncate": st.just(True),
                "dtype": st.none() | names_of(dtype),
            }
        )
        options = draw(options, label="options")
        shape = [
            -(-n // multiple) * multiple if size is None else size
            for n, multiple, size in zip(
                longest, options["multiple_of"], options["shape"], strict=True
            )
        ]
        out = draw(arrays(engine, (len(items), *shape), dtype), label="out")
        value = draw(calls.colours(HOST, out.expected.shape, dtype), label="value").array
        out.expected[...] = value
        mask, hides_padding = np.zeros(out.expected.shape[:2], bool), False
        for i, item in enumerate(items):
            kept = item.expected[(*map(slice, shape), ...)]
            slot = [
                slice(size - n, size) if options["side"] == "left" else slice(n)
                for n, size in zip(kept.shape, shape, strict=True)
            ]
            out.expected[(i, *slot, ...)] = kept
            mask[(i, *slot[:1])] = True
            hides_padding |= mask[i].any() and list(kept.shape[1:]) != shape[1:]

        given, has_mask = [item.array for item in items], bool(shape) and not hides_padding
        result = tilefill.pad_batch(given, value, return_mask=has_mask, **options)
        if has_mask:
            assert_same(engine.get(result[1]), mask)
        elif shape:
            with pytest.raises(ValueError, match="axis="):
                tilefill.pad_batch(given, value, return_mask=True, **options)
        assert_same(engine.get(result[0] if has_mask else result), out.expected)
        if draw(st.booleans(), label="from the host"):
            given = [item.expected for item in items]
        tilefill.pad_batch(given, value, out=out.array, **options)
        out.check()

    for_all(engine.examples, check)


@st.composite
def kernel_cases(draw, engine):
    """A kernel's name, inputs and attrs, and what NumPy gives."""
    dtype = draw(dtypes(engine))
    x = draw(arrays(engine, draw(shapes(dtype, draw(st.integers(1, 3)), 2000)), dtype))
    shape, source, value = x.expected.shape, x.expected, draw(arrays(engine, (), dtype))

    def sizes(values):
        values = np.array(values, draw(st.sampled_from(["i8", "i4"])))
        return draw(arrays(HOST, values.shape, values.dtype, values=values)).array

    factors = sizes([draw(st.sampled_from([1, 2, 3, 7])) for _ in shape])
    widths = sizes([[draw(st.integers(0, min(max(n - 1, 0), 20))) for _ in "ba"] for n in shape])
    axis, mode = draw(st.integers(0, len(shape) - 1)), draw(st.sampled_from(calls.MODES[2:4]))
    counts = sizes(np.random.default_rng(draw(st.integers(0, 99))).integers(0, 5, shape[axis]))
    padded = np.full(np.add(shape, widths.sum(1)), value.expected)
    padded[tuple(slice(w, w + n) for (w, _), n in zip(widths, shape, strict=True))] = source
    cases = [
        ("Fill", {"dims": sizes(shape), "value": value.array}, {}, np.full(shape, value.expected)),
        ("ZerosLike", {}, {}, np.zeros(shape, dtype)),
        ("Tile", {"multiples": factors}, {}, np.tile(source, factors)),
        ("BroadcastTo", {"shape": [3, *shape]}, {}, np.stack([source] * 3, dtype=dtype)),
        ("Pad", {"paddings": widths, "constant_value": value.array}, {}, padded),
        ("MirrorPad", {"paddings": widths}, {"mode": mode}, np.pad(source, widths, mode)),
        ("Repeat", {"repeats": factors[0]}, {"axis": axis}, np.repeat(source, factors[0], axis)),
        ("Repeat", {"repeats": factors[0]}, {"axis": None}, np.repeat(source, factors[0])),
        ("Repeat", {"repeats": counts}, {"axis": axis}, np.repeat(source, counts, axis)),
    ]
    name, inputs, attrs, expected = cases[draw(st.integers(0, len(cases) - 1))]
    return name, inputs if name == "Fill" else {"input": x.array, **inputs}, attrs, expected


@st.composite
def partitions(draw, whole):
    """Windows that cover `whole` once, in any order."""
    windows, axes = [whole], st.integers(0, len(whole) - 1)
    if draw(st.booleans()):  # interleave, so that windows have steps
        axis, step, bounds = draw(axes), draw(st.integers(2, 3)), list(whole)
        windows = [
            kernels.Window([*bounds[:axis], (start, whole.shape[axis], step), *bounds[axis + 1 :]])
            for start in range(min(step, whole.shape[axis]))
        ]
    for _ in range(2):
        axis = draw(st.none() | axes)
        windows = [part for one in windows for part in one.split(draw(st.integers(1, 3)), axis)]
    return draw(st.permutations(windows))


def test_any_split_in_any_order_equals_the_whole(engine):
    def check(draw):
        *configuration, expected = draw(kernel_cases(engine), label="kernel")
        kernel = kernels.configure(*configuration)
        out = draw(arrays(engine, expected.shape, expected.dtype), label="out")
        for window in draw(partitions(kernel.window), label="windows"):
            kernel.run(out.array, window)
            out.expected[window.slices] = expected[window.slices]
            out.check()
        assert_same(out.expected, expected)

    for_all(engine.examples, check)
