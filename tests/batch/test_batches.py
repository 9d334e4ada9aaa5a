import array
import collections

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same
from support.properties import for_all

from tilefill import Collate, pack, pad_batch

ROWS = [[1, 2, 3], [], [4]]
PADDED = np.array([[1, 2, 3], [9, 9, 9], [4, 9, 9]])


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        collections.deque,
        lambda r: array.array("q", r),
        lambda r: np.array(r, "i8"),
        lambda r: list(map(np.int64, r)),
    ],
)
def test_every_kind_of_item(convert):
    assert_same(pad_batch(map(convert, ROWS), 9), PADDED)
    assert_same(pad_batch([convert(ROWS[0]), *ROWS[1:]], 9), PADDED)
    assert_same(
        pad_batch(map(convert, ROWS), 9, dtype=ml_dtypes.bfloat16),
        PADDED.astype(ml_dtypes.bfloat16),
    )


@pytest.mark.parametrize(
    "rows",
    [
        [[True], [False]],
        [[True], [2]],
        [[1], [2.5]],
        [[1j], [2]],
        [[np.float32(1)]],
        [[], []],
        [[[1, 2]], [[3, 4]]],
    ],
)
def test_lists_get_numpys_dtype(rows):
    assert_same(pad_batch(rows), np.array(rows))


NUMBERS = [bool, int, float, complex, *[np.dtype(code).type for code in "?bBhHiIlefdF"]]
FAMILIES = [
    [kind(1) for kind in NUMBERS],
    [np.timedelta64(4, "s"), np.timedelta64(1, "ms"), np.timedelta64(2, "D"), 3],
    [np.datetime64("2026"), np.datetime64("2026-01-02T03")],
    [np.str_("a"), np.str_("bcd")],
    [np.uint64(2**63), np.uint8(1)],
    [ml_dtypes.bfloat16(1.5), np.float32(2), True],
    list(np.ones(1, "i2,f4")),
]


@pytest.mark.parametrize("scalars", FAMILIES)
def test_lists_of_scalars_get_the_dtype_of_all_their_elements(scalars):
    def check(draw):
        rows = draw(
            st.lists(st.lists(st.sampled_from(scalars), max_size=3), min_size=1).filter(any)
        )
        flat = np.array([element for row in rows for element in row])
        batch, mask = pad_batch(rows, flat[0], return_mask=True)
        assert_same(batch[mask], flat)

    for_all(60, check)


def test_durations_beside_an_empty_list():
    assert_same(pad_batch([[np.timedelta64(4, "s")], []]), np.array([[4], [0]], "m8[s]"))


EMPTY_ITEMS = [[], (), [[]], range(0), np.array([]), np.zeros((0, 4, 2), "U1"), array.array("f")]


@pytest.mark.parametrize("empty", EMPTY_ITEMS, ids=repr)
def test_an_empty_item_has_no_say_in_dtype_or_rank(engine, empty):
    boxes = np.array([[3, 4, 30, 40]])
    expected = np.array([boxes, [[-1] * 4]])
    mask = np.array([[True], [False]])
    if np.ndim(empty) == 2:  # then it is an item like any other, with one row of no columns
        assert_same(pad_batch([boxes, empty], -1), expected)
        with pytest.raises(ValueError, match="axis=1"):
            pad_batch([boxes, empty], -1, return_mask=True)
        return
    for item, get in [(boxes.tolist(), np.asarray), (engine.put(boxes), engine.get)]:
        for order in (slice(None), slice(None, None, -1)):
            result = pad_batch([item, empty][order], -1, return_mask=True)
            assert_same(get(result[0]), expected[order])
            assert_same(get(result[1]), mask[order])


def test_a_batch_of_only_empty_items_follows_the_other_arguments():
    expected = np.full((2, 3, 4), -1, "i2")
    for items in ([[], []], [np.array([]), np.array([])], [np.zeros((0, 4)), []]):
        assert_same(pad_batch(items, -1, shape=(3, 4), dtype="i2"), expected)
        assert_same(pad_batch(items, -1, shape=(3, 4), out=np.zeros_like(expected)), expected)
    assert pad_batch([[], []], multiple_of=(1, 4)).shape == (2, 0, 0)
    assert_same(pad_batch([[], np.zeros((0, 4), "i2")]), np.zeros((2, 0, 4), "i2"))


def test_bytes_are_rows_of_bytes_or_strings_as_the_dtype_says():
    codes = np.array([[49, 50], [51, 0]], "u1")
    assert_same(pad_batch([b"12", b"3"], dtype=np.uint8), codes)
    assert_same(pad_batch([b"12", b"3"], out=np.ones_like(codes)), codes)
    assert_same(pad_batch([bytearray(b"12"), memoryview(b"3")]), codes)
    assert pad_batch([b"12", b"3"], dtype="S2").tolist() == [b"12", b"3"]
    assert pad_batch(["a\0", "b"], dtype=np.dtypes.StringDType()).tolist() == ["a\0", "b"]


def test_objects_where_they_are_asked_for():
    samples = [{"ids": 1}, {"ids": 2}]
    assert pad_batch(samples, dtype=object).tolist() == samples
    assert pad_batch([np.array(samples), [None]], 7).tolist() == [samples, [None, 7]]


@pytest.mark.parametrize("true", [True, 1, np.True_, np.array(True), "right"])
def test_truth_values(true):
    assert pad_batch(ROWS, shape=1, truncate=true).tolist() == [[1], [0], [4]]
    assert pad_batch(ROWS, truncate=None, return_mask=np.False_).shape == (3, 3)


def test_lists_take_the_dtype_of_out():
    out = np.zeros((3, 3), np.int16)
    assert pad_batch(ROWS, 9, out=out) is out
    assert_same(out, PADDED.astype(np.int16))


def test_large_integers_stay_exact():
    big = 2**60 + 7
    assert pad_batch([[-big], []], big).tolist() == [[-big], [big]]
    assert pad_batch([[big, 1.0]], dtype="i8").tolist() == [[big, 1]]
    assert pad_batch([[2**64 - 1, 1]], dtype="u8").tolist() == [[2**64 - 1, 1]]


def test_options():
    assert pad_batch(ROWS, multiple_of=8).shape == (3, 8)
    assert pad_batch([np.ones((3, 5))], multiple_of=4).shape == (1, 4, 5)
    assert pad_batch([np.ones((3, 5))], multiple_of=(1, 4), shape=(6, None)).shape == (1, 6, 8)
    batch, mask = pad_batch(ROWS, 9, side="left", shape=2, truncate=True, return_mask=True)
    assert batch.tolist() == [[1, 2], [9, 9], [9, 4]]
    assert mask.tolist() == [[True, True], [False, False], [False, True]]


def test_no_items():
    assert pad_batch([]).shape == (0, 0)
    assert_same(pad_batch([], shape=(4, 2), dtype="i2"), np.zeros((0, 4, 2), "i2"))


def test_strings():
    dtype = np.dtypes.StringDType()
    long = "longer than a string's inline cell"
    for items in (
        [np.array([long, "b"], dtype), np.array([long * 2], dtype)],
        [[long, "b"], [long * 2]],
    ):
        assert pad_batch(items, "<pad>", dtype=dtype).tolist() == [[long, "b"], [long * 2, "<pad>"]]


def test_items_may_lie_inside_out():
    out = np.arange(6).reshape(2, 3)
    assert pad_batch([out[1], out[0, :1]], 9, out=out).tolist() == [[3, 4, 5], [0, 9, 9]]


@pytest.mark.parametrize(
    ("items", "options", "error", "message"),
    [
        ([[1], [2, "3"]], {}, TypeError, "item 1: '3' is not a number"),
        ([[1], [None]], {"dtype": "f4"}, TypeError, "item 1: None"),
        ([[1], [2**63]], {}, OverflowError, "item 1"),
        ([[1], [np.uint64(2**63 + 1)]], {}, OverflowError, "item 1"),
        ([[np.int64(1), 2**63 + 1]], {}, OverflowError, "item 0"),
        ([[1], [-1, 2**70]], {}, OverflowError, "item 1"),
        ([[1], [], [300]], {"dtype": "u1"}, OverflowError, "item 2"),
        ([[1], [float("nan")]], {"dtype": "i4"}, ValueError, "item 1"),
        ([[1], [[1], [2, 3]]], {}, ValueError, "item 1: its rows differ"),
        ([np.ones(1), np.ones((1, 1))], {}, ValueError, "item 1 has 2 axes"),
        ([np.ones(1), np.ones(1, "f4")], {}, TypeError, "item 1 holds float32"),
        ([array.array("i"), array.array("f")], {}, TypeError, "item 1 holds float32"),
        ([np.ones(1, int), [0.5]], {}, TypeError, "item 1 holds float64"),
        ([np.ones(1), np.ma.ones(1)], {}, TypeError, "item 1: a MaskedArray"),
        ([[1], [1, 2]], {"shape": (1,)}, ValueError, "item 1 .*truncate=True"),
        ([[1]], {"side": "top"}, ValueError, "side"),
        ([[1]], {"multiple_of": 0}, ValueError, "1 or more"),
        ([[1]], {"shape": (1, 1)}, ValueError, "one entry for each"),
        (5, {}, TypeError, "sequence"),
        ([{"input_ids": [1, 2]}, {"input_ids": [3]}], {}, TypeError, "item 0: a dict"),
        ([{"input_ids": [1]}], {"dtype": "U30"}, TypeError, "item 0: a dict"),
        ([collections.UserDict(input_ids=[1])], {}, TypeError, "item 0: a UserDict"),
        ([[1], {2}], {}, TypeError, "item 1: a set"),
        ([[1], iter([2])], {"dtype": "i4"}, TypeError, "item 1: a list_iterator"),
        ([None], {"dtype": "f4"}, TypeError, "item 0: None"),
        ([object()], {}, TypeError, "item 0: .*not a number"),
        ([2**70], {}, OverflowError, "item 0"),
        *[
            (items, options, TypeError, "item 0: .*one string or a row")
            for items in ([b"12", b"34"], ["12", "34"], np.array(["12"]))
            for options in ({}, {"dtype": "i2"})
        ],
        ([[np.str_("1")]], {"dtype": "i2"}, TypeError, "item 0 holds <U1"),
        ([[np.str_("1")], [2]], {}, TypeError, "the lists mix"),
        ([[np.timedelta64(1, "s")], [0.5]], {}, TypeError, "the lists mix"),
        ([np.ones(1), [np.timedelta64(1, "s")]], {}, TypeError, "item 1 holds timedelta64"),
        ([[np.datetime64("9999")], [np.datetime64(0, "ns")]], {}, OverflowError, "item 0"),
        ([np.ones(1, "m8[s]")], {"dtype": "m8"}, TypeError, "no unit"),
        ([np.ones(2)], {"dtype": ("f4", (2,))}, TypeError, "axes of its own"),
        ([np.ones(1, ml_dtypes.int4), [1.5]], {}, TypeError, "item 1 holds float64"),
        ([1, []], {}, ValueError, "item 1 has 1 axes but item 0 has 0"),
        *[
            ([[1]], {name: value}, TypeError, f"{name} must be True or False")
            for name in ("truncate", "return_mask")
            for value in ("top", "False", np.int64, 512, [True])
        ],
    ],
)
def test_bad_items_are_named(items, options, error, message):
    with pytest.raises(error, match=f"^pad_batch: .*{message}"):
        pad_batch(items, **options)


def test_a_bad_token_leaves_out_alone():
    out = np.full((2, 1), 7, np.uint8)
    with pytest.raises(OverflowError):
        pad_batch([[1], [256]], out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("shapes", "options", "axis"),
    [
        ([(2, 5), (2, 3)], {}, 1),
        ([(2, 5), (2, 5)], {"shape": (2, 6)}, 1),
        ([(2, 5), (2, 5)], {"multiple_of": (1, 4), "side": "left"}, 1),
        ([(2, 5)], {"shape": (2, 5), "at": [[0, 1]]}, 1),
        ([(3, 4, 5), (3, 4, 2)], {}, 2),
    ],
)
def test_a_mask_never_covers_padding(engine, shapes, options, axis):
    items = [engine.put(np.ones(shape, "f4")) for shape in shapes]
    with pytest.raises(ValueError, match=f"axis={axis}"):
        pad_batch(items, return_mask=True, **options)
    results = pad_batch(items, return_mask=True, axis=tuple(range(axis + 1)), **options)
    assert_same(engine.get(results[1]), engine.get(results[0]) == 1)


def test_a_mask_need_not_show_an_axis_that_is_only_cut():
    items = [np.ones((2, 5)), np.ones((1, 4)), []]
    _, mask = pad_batch(items, shape=(None, 3), truncate=True, return_mask=True)
    assert mask.tolist() == [[True, True], [True, False], [False, False]]


@pytest.mark.parametrize("shape", [(0, 4), (0, 4, 3), (0, 0)])
def test_an_array_of_no_items_keeps_its_library_dtype_and_shape(engine, shape):
    x = np.ones(shape, "f4")
    batch, mask = pad_batch(engine.put(x), return_mask=True)
    assert type(batch) is type(engine.put(x))
    assert_same(engine.get(batch), x)
    assert_same(engine.get(mask), np.ones(shape[:2], bool))
    assert_same(engine.get(pad_batch(engine.put(x), dtype="i2")), x.astype("i2"))
    assert pad_batch(engine.put(x), axis=0, shape=2).shape == (0, 2, *shape[2:])
    assert_same(engine.get(pack(engine.put(x)).values), x.reshape(0, *shape[2:]))


@pytest.mark.parametrize("dtype", ["c8", ">i4", "S3", "f4"])
def test_scalar_items_are_converted(dtype):
    items = [np.array(1, "i2"), np.array(2, "i2")]
    assert_same(pad_batch(items, dtype=dtype), np.array(items).astype(dtype))


def test_a_mask_with_no_axis_marks_every_item():
    _, mask = pad_batch([np.ones(2), np.ones(2)], axis=(), return_mask=True)
    assert mask.tolist() == [True, True]


def test_no_items_have_no_axis_for_a_factor_to_vary_along():
    batch = pad_batch(np.zeros((0, 4)), mean=[1, 2, 3, 4], shape=6, side="left")
    assert batch.shape == (0, 6)


@pytest.mark.parametrize("field", [{"value": 1e9}, {"scale": 1e9}])
def test_an_overflow_warns_once_beside_an_unusual_field(field):
    collate = Collate({"a": field, "b": 0})
    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        collate([{"a": np.ones(1, "f2"), "b": []}])
    assert len(caught) == 1
