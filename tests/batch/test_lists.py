"""Batches of nested lists, NumPy scalars, text and objects, against a loop over the rows."""

import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import arrays, assert_same, random_values, shapes
from support.engines import HOST
from support.properties import for_all

import tilefill
from tilefill import _tilefill_native as native
from tilefill import pack, pad_batch

TEXT = np.dtypes.StringDType()


def row_loop(rows, value, dtype):
    rows = [np.array(row, dtype) for row in rows]
    shapes = [row.shape for row in rows if row.size] or [(0,)]
    batch = np.full((len(rows), *np.max(shapes, axis=0)), value, dtype)
    for slot, row in zip(batch, rows, strict=True):
        if row.size:
            slot[tuple(map(slice, row.shape))] = row
    return batch


def scalars_in_lists(array):
    return list(array) if array.ndim == 1 else [scalars_in_lists(row) for row in array]


def test_nested_lists_of_numpy_scalars_keep_their_bits():
    names = [*"?bBhHiIlLqefdFD", "M8[s]", "m8[ns]", "U3", ml_dtypes.bfloat16]

    def check(draw):
        dtype, rank = np.dtype(draw(st.sampled_from(names))), draw(st.integers(1, 3))
        shape = st.tuples(st.integers(0, 4), *[st.integers(1, 3)] * (rank - 1))
        sizes = [(1,) * rank, *draw(st.lists(shape, max_size=5))]
        items = [random_values(seed, size, dtype) for seed, size in enumerate(sizes)]
        value = np.zeros((), dtype)
        batch = pad_batch([scalars_in_lists(item) for item in items], value)
        assert_same(batch, row_loop(items, value, dtype))

    for_all(200, check)


@pytest.mark.skipif(not hasattr(native, "use_known_layout"), reason="this is no stable ABI build")
@pytest.mark.parametrize("is_known", [True, False])
def test_lists_are_read_whether_or_not_pythons_layout_is_known(is_known):
    whole = [0, 1, -1, -100, 2**30 - 1, 2**30, -(2**30), 2**62]
    try:
        assert native.use_known_layout(is_known) is is_known
        for rows in [[whole, (7,), []], [[1.5, 2], (3.0,)], [[[1, 2], (3, 4)], [[5, 6]]]]:
            assert native.read_lists(tuple(rows)) is not None
            assert_same(pad_batch(rows), row_loop(rows, 0, np.array(rows[0]).dtype))
        assert tilefill.pad(np.ones((1, 1)), [(1, 2), [3, 4]]).shape == (4, 8)
    finally:
        native.use_known_layout(True)


def test_mixed_numbers_promote_as_in_numpy():
    kinds = [bool, int, float, *[np.dtype(name).type for name in "?bBhHiIlefd"]]
    numbers = st.builds(lambda kind, n: kind(n), st.sampled_from(kinds), st.floats(0, 100))

    def check(draw):
        rows = draw(st.lists(st.lists(numbers, max_size=3), min_size=1, max_size=3))
        dtypes = [np.dtype(type(number)) for row in rows for number in row] or [np.dtype(float)]
        dtype = dtypes[0]
        for other in dtypes:
            dtype = np.promote_types(dtype, other)
        assert_same(pad_batch(rows), row_loop(rows, 0, dtype))

    for_all(300, check)


@pytest.mark.parametrize("dtype", ["U4", ">U4", "S16", TEXT, object], ids=str)
def test_lists_of_strings(dtype):
    letters = "ab \0" if dtype == "S16" else "ab \0é語🙂"
    words = st.text(letters, max_size=4) | st.text("xy", max_size=4).map(np.str_)
    words |= st.binary(max_size=16) if dtype == "S16" else st.nothing()
    words |= st.just("long enough for the heap") if dtype in (TEXT, object) else st.nothing()

    def check(draw):
        rows = draw(st.lists(st.lists(words, max_size=4), min_size=1, max_size=4))
        assert_same(pad_batch(rows, "-", dtype=dtype), row_loop(rows, "-", dtype))
        assert_same(
            pack(rows, dtype=dtype).values, np.array([word for row in rows for word in row], dtype)
        )

    for_all(60, check)


def test_numbers_become_objects_and_text_as_they_came():
    row = [True, 1, 2.5, np.float32(3)]
    assert list(map(type, pad_batch([row], dtype=object)[0])) == list(map(type, row))
    assert pad_batch([row], dtype="U4").tolist() == [["True", "1", "2.5", "3.0"]]


def test_a_missing_string_and_a_record_are_elements():
    nullable = np.dtypes.StringDType(na_object=None)
    assert pad_batch([["a", None], ["b"]], None, dtype=nullable).tolist() == [
        ["a", None],
        ["b", None],
    ]
    assert pad_batch([[(1, 2)], []], dtype="i1,i2").tolist() == [[(1, 2)], [(0, 0)]]


def test_times_of_different_units_are_not_confused():
    batch = pad_batch([[np.timedelta64(1, "s"), np.timedelta64(1, "ms")]])
    assert_same(batch, np.array([[1000, 1]], "m8[ms]"))


@pytest.mark.parametrize(
    ("items", "dtype", "error", "message"),
    [
        ([["a"], ["abc"]], "U2", ValueError, "item 1: .*would be cut"),
        ([[b"a"], [b"abc"]], "S2", ValueError, "item 1: .*would be cut"),
        ([["a"], ["é"]], "S2", ValueError, "item 1"),
        ([["a"], ["\ud800"]], TEXT, (ValueError, TypeError), "item 1"),
        ([[np.str_("1")]], "i4", TypeError, "item 0 holds <U1"),
        ([[[1]], [[1, 2], [3]]], None, ValueError, "item 1: its rows differ"),
        ([[[1]], [[1], 2]], None, ValueError, "item 1: its rows differ"),
        ([[[1]], [2]], None, ValueError, "item 1 has 1 axes"),
        ([[[1]], [[np.int16(300)]]], "u1", OverflowError, "item 1"),
    ],
)
def test_errors_name_the_item(items, dtype, error, message):
    with pytest.raises(error, match=message):
        pad_batch(items, np.zeros((), dtype or int), dtype=dtype)


def test_object_arrays_in_any_layout_equal_the_numpy_back_end():
    dtype = np.dtype(object)

    def check(draw):
        longest = draw(shapes(dtype, draw(st.integers(0, 3))))
        sizes = st.tuples(*[st.just(n) | st.integers(0, n) for n in longest])
        items = [
            draw(arrays(HOST, size, dtype, may_broadcast=True)).array
            for size in draw(st.lists(sizes, min_size=1, max_size=4))
        ]
        options = {"side": draw(st.sampled_from(["left", "center", "right"]))}
        with tilefill.use_backend("numpy"):
            expected = pad_batch(items, None, **options)
        out = draw(arrays(HOST, expected.shape, dtype))
        assert_same(pad_batch(items, None, **options), expected)
        pad_batch(items, None, **options, out=out.array)
        out.expected[...] = expected
        out.check()

    for_all(100, check)


def test_objects_are_counted():
    element, value, old = " ".join("element"), object(), object()
    out, items = np.full((3, 2), old), [np.array([element] * n, object) for n in (2, 0, 1)]
    before = [sys.getrefcount(each) for each in (element, value, old)]
    pad_batch(items, value, out=out)
    pad_batch([[element], []], value, dtype=object)
    pack(items)
    after = [sys.getrefcount(each) for each in (element, value, old)]
    assert np.subtract(after, before).tolist() == [3, 3, -6]


MIXES = [
    ([2**63 + 1, 1], "u8"),
    ([[2**63 + 1], [True]], "u8"),
    ([2**60 + 1, 0.5], "i8"),
    ([1, "a"], object),
    ([1, 2.5, True], object),
    (["a\0", None], object),
    ([1, 2.5, True], "U4"),
    (["a\0", "b"], TEXT),
    ([np.datetime64("9999-01-01"), np.datetime64(1, "ns")], "M8[s]"),
    ([np.float32(0.1), 1e-50], "f8"),
    ([(1, 2.5), (2**60 + 1, 0)], "i8,f4"),
    ([np.array([2**63 + 1], "u8"), np.array([1], "i8")], "u8"),
    ([[1.5, 2], [3, 4]], ml_dtypes.bfloat16),
    (range(2**63, 2**63 + 2), "u8"),
]


@pytest.mark.parametrize(("rows", "dtype"), MIXES, ids=range(len(MIXES)))
def test_each_element_of_a_list_is_cast_once(rows, dtype):
    expected = np.array(rows, dtype)
    for result in (
        tilefill.copy(rows, dtype),
        tilefill.pad(rows, {0: (0, 1)}, "edge", dtype=dtype)[:-1],
        tilefill.pad_to(rows, 3, "wrap", axis=0, dtype=dtype)[:2],
        pad_batch([rows], expected.flat[0], dtype=dtype)[0],
    ):
        assert repr(result[:2].tolist()) == repr(expected[:2].tolist())
        assert result.dtype == expected.dtype
    last = tilefill.pad_to(rows, 1, "edge", axis=0, truncate="left", dtype=dtype)
    assert_same(last, expected[-1:])
