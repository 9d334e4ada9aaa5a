import array

import ml_dtypes
import numpy as np
import pytest
from support.arrays import assert_same

from tilefill import pad_batch

ROWS = [[1, 2, 3], [], [4]]
PADDED = np.array([[1, 2, 3], [9, 9, 9], [4, 9, 9]])


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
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
