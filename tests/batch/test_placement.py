"""Crops, slots, sides and orders, against slices of NumPy's results."""

import itertools

import numpy as np
import pytest
from hypothesis import strategies as st
from support import calls
from support.arrays import arrays, assert_same, dtypes, shapes
from support.engines import HOST
from support.numbers import conversions, fitting, formula
from support.properties import for_all, one_in

import tilefill
from tilefill import pad_batch, pad_to

SIDES = st.sampled_from(["right", "left", "center"])


def test_a_crop_is_a_window_on_the_endlessly_padded_array(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        shape = [max(n, 1) for n in draw(shapes(dtype, draw(st.integers(1, 3)), 600))]
        x, mode = draw(arrays(engine, shape, dtype), label="x"), draw(st.sampled_from(calls.MODES))
        value = draw(arrays(HOST, (1,), dtype)).array
        widths, indices = [], np.arange(1, x.expected.size + 1).reshape(shape)
        for axis, n in enumerate(shape):
            start, size = draw(st.integers(-2 * n, 2 * n)), draw(st.integers(0, n + 3))
            widths.append((-start, start + size - n))
            margins = [(3 * n + 3 if i == axis else 0,) * 2 for i in range(len(shape))]
            indices = np.pad(indices, margins, mode).take(np.arange(size) + 3 * n + 3 + start, axis)
        expected = np.concatenate([value, x.expected.reshape(-1)], dtype=dtype)[indices]
        options = {"value": value} if mode == "constant" else {}
        assert_same(engine.get(tilefill.pad(x.array, widths, mode, **options)), expected)

    for_all(engine.examples, check)


def first_index(length, size, side, truncate):
    """Where an item's first element lands in its slot."""
    where = side if length <= size else "right" if truncate is True else truncate
    return {"right": 0, "left": size - length, "center": int((size - length) / 2)}[where]


def paste(slot, item, at):
    ends = np.clip([at, np.add(at, item.shape)], 0, slot.shape)
    if (ends[0] < ends[1]).all():
        slot[tuple(map(slice, *ends))] = item[tuple(map(slice, *(ends - at)))]


def test_batches_equal_convert_then_paste(engine):
    def check(draw):
        longest = [max(n, 1) for n in draw(shapes(np.dtype("u1"), draw(st.integers(1, 3)), 3000))]
        rank, count = len(longest), draw(st.sampled_from([1, 2, 7]))
        axes = draw(st.lists(st.sampled_from(range(rank)), min_size=1, unique=True), label="axes")
        source, options = draw(conversions(engine, longest, set(range(rank)) - set(axes)))
        options = {"dtype": source} if draw(one_in(4)) else options
        dtype, items = options["dtype"], []
        for seed in range(count):
            shape = [draw(st.integers(0, n)) if i in axes else n for i, n in enumerate(longest)]
            items.append(
                draw(arrays(engine, shape, source, values=fitting(seed, shape, source, dtype)))
            )
        converted = [formula(item.expected, **options) for item in items]
        slot, at = list(longest), np.zeros((count, rank), int)
        for axis in axes:
            slot[axis] = draw(st.integers(0, longest[axis] + 4), label="size")
        options |= {
            "axis": [axis - rank * draw(st.booleans()) for axis in axes],
            "shape": [slot[i] for i in axes],
        }
        if draw(one_in(3)):
            for i, axis in itertools.product(range(count), axes):
                at[i, axis] = draw(st.integers(-longest[axis] - 1, slot[axis] + 1), label="at")
            options["at"] = at[:, axes]
        else:
            options["side"] = [draw(SIDES) for _ in axes]
            options["truncate"] = [draw(SIDES | st.just(True)) for _ in axes]
            for i, (k, axis) in itertools.product(range(count), enumerate(axes)):
                sides = options["side"][k], options["truncate"][k]
                at[i, axis] = first_index(converted[i].shape[axis], slot[axis], *sides)

        out = draw(arrays(engine, (count, *slot), dtype), label="out")
        value = draw(calls.colours(HOST, out.expected.shape, dtype), label="value").array
        out.expected[...] = value
        named = sorted(axes)
        mask = np.zeros(
            (count, *[slot[i] for i in named]), draw(st.sampled_from(["?", "i8", "f4"]))
        )
        for i, item in enumerate(converted):
            paste(out.expected[i], item, at[i])
            paste(mask[i], np.ones([item.shape[axis] for axis in named]), at[i, named])
        given, order = [item.array for item in items], draw(st.sampled_from("CFK"))
        results = pad_batch(
            given, value, return_mask=True, mask_dtype=mask.dtype, order=order, **options
        )
        assert_same(engine.get(results[0]), out.expected)
        assert_same(engine.get(results[1]), mask)
        if draw(st.booleans(), label="from the host"):
            given = [item.expected for item in items]
        pad_batch(given, value, out=out.array, **options)
        out.check()
        if "at" not in options:
            own = np.broadcast_to(value, out.expected.shape)[0]
            assert_same(engine.get(pad_to(items[0].array, value=own, **options)), out.expected[0])

    for_all(2 * engine.examples, check)


def extended(item, at, slot, mode):
    """A window on the item, as np.pad would go on padding it."""
    for axis, (first, size) in enumerate(zip(at, slot, strict=True)):
        margin = abs(first) + size
        indices = np.pad(np.arange(item.shape[axis]), margin, mode)
        item = item.take(indices[margin - first :][:size], axis)
    return item


def test_batches_in_other_modes_equal_numpys_padding(engine):
    def check(draw):
        longest = [max(n, 1) for n in draw(shapes(np.dtype("u1"), draw(st.integers(1, 3)), 3000))]
        rank, count = len(longest), draw(st.sampled_from([1, 2, 7]))
        axes = draw(st.lists(st.sampled_from(range(rank)), min_size=1, unique=True), label="axes")
        source, options = draw(conversions(engine, longest, set(range(rank)) - set(axes)))
        if is_plain := draw(st.booleans()):
            source, options = draw(dtypes(engine)), {}
        items = []
        for seed in range(count):
            shape = [draw(st.integers(1, n)) if i in axes else n for i, n in enumerate(longest)]
            values = None if is_plain else fitting(seed, shape, source, options["dtype"])
            items.append(draw(arrays(engine, shape, source, values=values)))
        converted = [x.expected if is_plain else formula(x.expected, **options) for x in items]
        room = 40 if converted[0].itemsize <= 16 and rank < 3 else 3  # for many periods of an item
        slot = [draw(st.integers(1, n + room)) if i in axes else n for i, n in enumerate(longest)]
        mode, at = draw(st.sampled_from(calls.MODES[1:])), np.zeros((count, rank), int)
        options |= {"axis": axes, "shape": [slot[i] for i in axes], "mode": mode}
        if draw(one_in(3)):
            for i, axis in itertools.product(range(count), axes):
                at[i, axis] = draw(st.integers(-longest[axis] - 3, slot[axis] + 3), label="at")
            options["at"] = at[:, axes]
        else:
            options |= {"side": draw(SIDES), "truncate": draw(SIDES)}
            for i, axis in itertools.product(range(count), axes):
                sides = options["side"], options["truncate"]
                at[i, axis] = first_index(converted[i].shape[axis], slot[axis], *sides)
        out = draw(arrays(engine, (count, *slot), converted[0].dtype), label="out")
        mask, named = np.zeros((count, *[slot[i] for i in sorted(axes)]), bool), sorted(axes)
        for i, item in enumerate(converted):
            out.expected[i] = extended(item, at[i], slot, mode)
            paste(mask[i], np.ones([item.shape[axis] for axis in named]), at[i, named])
        given, order = [item.array for item in items], draw(st.sampled_from("CFK"))
        results = pad_batch(given, return_mask=True, order=order, **options)
        assert_same(engine.get(results[0]), out.expected)
        assert_same(engine.get(results[1]), mask)
        pad_batch(given, out=out.array, **options)
        out.check()

    for_all(2 * engine.examples, check)


@pytest.mark.parametrize("mode", calls.MODES[1:])
def test_a_mode_takes_lists_and_rows(mode):
    rows = [[1, 2, 3], [4], [5, 6]]
    expected = np.array([pad_to(row, 8, mode, side="center") for row in rows])
    for items in (rows, tilefill.pack(rows), [np.array(rows[0]), *rows[1:]]):
        assert_same(pad_batch(items, mode=mode, multiple_of=8, side="center"), expected)
    assert pad_batch([[1, 300]], mode=mode, shape=1, truncate=True, dtype="u1").tolist() == [[1]]
    assert pad_batch([[], []], mode=mode).shape == (2, 0)


@pytest.mark.parametrize("form", [list, lambda rows: list(map(np.array, rows)), tilefill.pack])
@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        ([[1, 2], []], {"mode": "edge"}, ValueError, "item 1 is empty, so mode 'edge'"),
        ([[1, 2], [3]], {"mode": "wrap", "value": 1}, ValueError, "mode 'wrap' takes no value"),
        ([[1, 2], [3]], {"mode": "mean"}, ValueError, "mode 'mean' is not supported"),
        # What is cut away at one end comes in again at the other.
        ([[1], [300, 2]], {"mode": "wrap", "shape": 2, "at": [0, -1]}, OverflowError, "item 1"),
    ],
)
def test_bad_modes_write_nothing(form, rows, options, error, message):
    out = np.zeros((2, 2), "u1")
    with pytest.raises(error, match=f"^pad_batch: {message}"):
        pad_batch(form(rows), dtype="u1", out=out, **options)
    assert not out.any()


def test_the_rows_of_one_array_are_items(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        x = draw(
            arrays(engine, draw(shapes(dtype, draw(st.integers(2, 4)))), dtype, may_broadcast=True)
        )
        if x.expected.size:
            assert_same(engine.get(pad_batch(x.array, np.zeros((), dtype))), x.expected)

    for_all(engine.examples // 3, check)


def test_with_center_the_odd_element_is_at_the_end():
    assert pad_to([1, 2], 5, side="center").tolist() == [0, 1, 2, 0, 0]
    assert pad_to([1, 2, 3, 4, 5], 2, truncate="center").tolist() == [2, 3]
    batch = pad_batch([[1], [1, 2, 3, 4, 5]], side="center", shape=2, truncate="center")
    assert batch.tolist() == [[1, 0], [2, 3]]


def test_one_entry_serves_all_named_axes():
    images = [np.ones((3, 33, 20)), np.ones((3, 5, 70)), []]
    batch, mask = pad_batch(images, axis=(1, 2), multiple_of=32, return_mask=True)
    assert (batch.shape, mask.shape) == ((3, 3, 64, 96), (3, 64, 96))
    assert mask.sum((1, 2)).tolist() == [660, 350, 0]
    assert pad_batch(images, axis=(2, 1), shape=(None, 40)).shape == (3, 3, 40, 70)
    assert pad_batch([], axis=(1, 2), shape=8).shape == (0, 0, 8, 8)
    assert pad_to(images[0], multiple_of=32).shape == (32, 64, 32)
    assert pad_to(images[0], np.int64(40), axis=np.array([1, 2])).shape == (3, 40, 40)


def test_a_batch_of_nothing_follows_out(host):
    options = {"axis": (1, 2), "mean": np.ones((3, 1, 1))}
    assert pad_batch([], **options).shape == (0, 0, 0, 0)
    assert pad_batch([[], []], 7, shape=2, **options).shape == (2, 0, 2, 2)
    for count in (0, 2):
        out = np.zeros((count, 3, 2, 2), "f4")
        assert_same(pad_batch([[]] * count, 7, shape=2, out=out, **options), np.full_like(out, 7))


def test_pad_to_in_other_modes():
    x = np.arange(4)
    for mode in calls.MODES:
        assert_same(pad_to(x, 9, mode, side="center"), np.pad(x, (2, 3), mode))
    assert_same(pad_to(np.float32(2)), np.float32(2))


def test_at_as_users_bring_it():
    rows, expected = [[1, 2], [3]], [[2, 0], [0, 3]]
    for at in ([-1, 1], [[-1], [1]], np.array([-1, 1], "i1"), (np.int64(-1), 1)):
        assert pad_batch(rows, shape=2, at=at).tolist() == expected
    assert not pad_batch(rows, shape=2, at=[-(2**63), 2**63 - 1]).any()
    assert pad_batch([], shape=2, at=[]).shape == (0, 2)


IMAGES = [np.ones((3, 4, 5)), np.ones((3, 4, 6))]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"axis": 1},
            ValueError,
            r"item 1 has shape \(3, 4, 6\) but item 0 .*only the axes \(1,\)",
        ),
        ({"axis": 3}, np.exceptions.AxisError, "out of range"),
        ({"axis": (2, -1)}, ValueError, "twice"),
        ({"axis": (1, 2), "shape": (3, 4, 6)}, ValueError, "one entry for each"),
        ({"axis": (1, 2), "side": ("left", "top")}, ValueError, "side must be"),
        ({"side": ("left",) * 3}, ValueError, "needs axis="),
        ({"axis": (1, 2), "shape": 3, "truncate": (True, False)}, ValueError, "item 0 .*not fit"),
        ({"axis": 2, "at": [0, 0]}, ValueError, "at needs shape"),
        ({"axis": 2, "shape": 6, "at": [0, 0], "side": "left"}, ValueError, "place of side"),
        ({"axis": 2, "shape": 6, "at": [0]}, ValueError, r"give it the shape \(2, 1\)"),
        ({"axis": (1, 2), "shape": (4, 6), "at": [0, 0]}, ValueError, r"the shape \(2, 2\)"),
        ({"axis": 2, "shape": 6, "at": [0.5, 0]}, TypeError, "whole numbers"),
        ({"axis": 2, "shape": 6, "at": [True, False]}, TypeError, "whole numbers"),
        ({"axis": 2, "shape": 6, "at": np.array([2**63, 0], "u8")}, OverflowError, "outside"),
        ({"return_mask": True, "mask_dtype": "U1"}, TypeError, "mask_dtype must hold numbers"),
    ],
)
def test_bad_placements_write_nothing(options, error, message):
    out = np.zeros((2, 3, 4, 6))
    with pytest.raises(error, match=f"^pad_batch: .*{message}"):
        pad_batch(IMAGES, out=out, **options)
    assert not out.any()


def test_pad_to_refuses_to_cut_unasked():
    with pytest.raises(ValueError, match=r"^pad_to: x has shape \(3,\).*truncate=True"):
        pad_to([1, 2, 3], 2)
    with pytest.raises(ValueError, match="one entry for each"):
        pad_to(IMAGES[0], (8, 8))


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("order", "CFK")
def test_orders_are_numpys(axes, order):
    x = np.arange(60, dtype="i2").reshape(3, 4, 5)[:, ::-1].transpose(axes)
    strides = x.copy(order).strides
    for result, expected in [
        (tilefill.copy(x, order=order), x),
        (
            tilefill.pad(x, (-1, 1), "edge", dtype="u2", order=order),
            np.pad(x, 1, "edge")[2:, 2:, 2:],
        ),
        (tilefill.full_like(x, x[0, 0], order=order), np.full_like(x, x[0, 0])),
        (tilefill.zeros_like(x, order=order), x * 0),
        (tilefill.ones_like(x, order=order), x**0),
    ]:
        assert result.strides == strides and (result == expected).all()
        assert result.flags.writeable and result.ctypes.data % 64 == 0
    batch = pad_batch([x[:1], x], order=order)
    assert_same(batch, pad_batch([x[:1], x]))
    assert batch.flags.f_contiguous if order == "F" else batch.strides == (x.nbytes, *strides)


def test_creation_in_fortran_order(engine):
    like = engine.put(np.zeros(1))
    for name, arguments in {"full": ([1.0, 2, 3],), "zeros": (), "ones": ()}.items():
        result = getattr(tilefill, name)((2, 3), *arguments, like=like, order="F")
        assert_same(engine.get(result), getattr(np, name)((2, 3), *arguments))
        first, second = result.stride() if hasattr(result, "stride") else result.strides
        assert second == 2 * first
    with pytest.raises(ValueError, match="needs an array to follow"):
        tilefill.zeros(2, order="K")
