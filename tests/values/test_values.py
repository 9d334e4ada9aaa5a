"""The casting rule, dtype inference, and the value faults that other libraries shipped."""

import array
import collections
import datetime

import ml_dtypes
import numpy as np
import pytest
from support.arrays import assert_same

import tilefill

STRINGS = np.dtypes.StringDType()
RECORD = np.dtype([("id", "u1"), ("weight", "<f4"), ("tag", "S2")])

ENTRY_POINTS = {
    "full": lambda value, dtype: tilefill.full(1, value, dtype),
    "full_like": lambda value, dtype: tilefill.full_like(np.zeros(1, dtype), value),
    "fill": lambda value, dtype: tilefill.fill(np.zeros(1, dtype), value),
    "pad": lambda value, dtype: tilefill.pad(np.zeros(0, dtype), (1, 0), value=value),
    "constant_values": lambda value, dtype: tilefill.pad(
        np.zeros(0, dtype), (1, 0), constant_values=value
    ),
    "pad_batch": lambda value, dtype: tilefill.pad_batch([np.zeros(0, dtype)], value, shape=(1,))[
        0
    ],
}


@pytest.fixture(params=ENTRY_POINTS)
def store(request):
    return ENTRY_POINTS[request.param]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2**60 + 7, "i8"),
        (2**64 - 1, "u8"),
        (np.uint64(2**60 + 7), "i8"),
        (-0.0, "f4"),
        (-0.0, ml_dtypes.bfloat16),
        (2.75, "i2"),
        (-2.75, ">i4"),
        (np.float32(255.5), "u1"),
        (0.5, "?"),
        (1 + 2j, "c8"),
        (-8, ml_dtypes.int4),
        (ml_dtypes.bfloat16(3), "i4"),
        (np.uint32(0x7FA00001).view("f4"), "f4"),
        ("2026-01-02", "M8[s]"),
        *[
            (v, "M8[ns]")
            for v in ("1677-09-22", "2262-04-11", np.datetime64("2262-04"), "NaT", 2**63 - 1)
        ],
        (np.datetime64("1677-09-22"), "M8[ns]"),
        (np.datetime64(-1, "ns"), "M8[Y]"),
        ("9999-12-31T23:59:59.123456789", "M8[s]"),
        ("1970-01-01T00:00:09", "M8[as]"),
        (datetime.date.max, "M8[us]"),
        (datetime.timedelta(days=-106751, microseconds=1), "m8[ns]"),
        (464, ml_dtypes.float8_e4m3fn),
        (-247, ml_dtypes.float8_e4m3fnuz),
        (float("nan"), ml_dtypes.float8_e4m3fn),
        (1e9, ml_dtypes.float8_e5m2),
        (6.9, ml_dtypes.float4_e2m1fn),
        ("nodata", "U6"),
        (b"ab", "S4"),
        (12, "U2"),
        ("a\0b", STRINGS),
        ({"key": 1}, object),
    ],
)
def test_values_are_stored_as_ndarray_fill_stores_them(store, value, dtype):
    expected = np.zeros(1, dtype)
    expected.fill(value)
    assert_same(store(value, dtype), expected)


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        *[
            (v, "u1", OverflowError)
            for v in (300, -1, 300.0, np.int64(-1), np.array(300), [300], np.array([256.0]))
        ],
        (np.int64(300), "i1", OverflowError),
        (2.0**63, "i8", OverflowError),
        (np.float64(2.0**63), "i8", OverflowError),
        (float("inf"), "i4", OverflowError),
        (8, ml_dtypes.int4, OverflowError),
        (np.int8(-1), ml_dtypes.uint4, OverflowError),
        *[(v, "i2", ValueError) for v in (float("nan"), np.float32("nan"), [float("nan")], "text")],
        ("nodata", "U5", ValueError),
        (np.array("nodata"), "S5", ValueError),
        (12345, "U2", ValueError),
        (1000, ml_dtypes.float8_e4m3fn, OverflowError),
        *[
            (v, ml_dtypes.float8_e4m3fnuz, OverflowError)
            for v in (248, -250, float("inf"), ml_dtypes.bfloat16(250), [250])
        ],
        (7, ml_dtypes.float4_e2m1fn, OverflowError),
        (-100, ml_dtypes.float6_e3m2fn, OverflowError),
        (float("nan"), ml_dtypes.float4_e2m1fn, ValueError),
        (-1, ml_dtypes.float8_e8m0fnu, OverflowError),
        *[
            (v, "M8[ns]", OverflowError)
            for v in (
                "9999",
                "2262-04-12",
                "1677-09-21",
                "9999-01-01T00:00:00.123456789",
                np.datetime64("9999"),
                np.array(["9999-01-01"], ">M8[D]"),
                np.array(["9999-01-01"]),
                [datetime.date.max],
                datetime.datetime.min,
                np.uint64(2**63),
            )
        ],
        (np.datetime64("1970-01-02"), "M8[as]", OverflowError),
        ("1970-06", "M8[ps]", OverflowError),
        *[
            (v, "m8[ns]", OverflowError)
            for v in (np.timedelta64(106752, "D"), datetime.timedelta(106752), np.float64(1e30))
        ],
        (datetime.timedelta.max, "m8[D]", OverflowError),
        ("a\0", "U1", ValueError),
        (np.void(b"abc"), "V2", ValueError),
        ([np.ma.masked], "f4", TypeError),
        (1j, "f4", TypeError),
        (np.complex64(1j), "f4", TypeError),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_values_that_do_not_fit_raise(store, value, dtype, error):
    with pytest.raises(error, match="cannot store"):
        store(value, dtype)


def test_a_missing_duration_stays_missing_in_another_unit(store):
    assert np.isnat(store(np.timedelta64("NaT", "D"), "m8[ns]"))[0]  # NumPy 2.2's fill stores 0


def test_equal_values_with_other_bytes_are_not_confused(store):
    assert [store(value, "f4").tobytes().hex() for value in (0.0, -0.0, 0)] == [
        "00000000",
        "00000080",
        "00000000",
    ]


def test_a_float_too_large_becomes_infinity_with_numpys_warning():
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert tilefill.full(1, 1e300, "f4")[0] == np.inf


def test_integers_in_a_mixed_colour_stay_exact():
    assert tilefill.full(2, [2**60 + 7, 1.5], "i8").tolist() == [2**60 + 7, 1]
    assert tilefill.pad([5], 1, constant_values=(2**60 + 7, 1.5)).tolist() == [2**60 + 7, 5, 1]


@pytest.mark.parametrize(
    "value",
    [
        1,
        1.5,
        True,
        1j,
        2**63,
        2**70,
        "ab",
        b"ab",
        "",
        None,
        np.float16(1),
        [1, 2],
        np.datetime64("2026"),
        np.array([[1.0, 2]], ">f4"),
    ],
)
def test_full_infers_numpys_dtype(value):
    assert_same(tilefill.full((3, 2), value), np.full((3, 2), value))


@pytest.mark.parametrize(
    "dtype",
    [
        None,
        bool,
        "c8",
        ">f8",
        "m8[s]",
        "M8[D]",
        "M8",
        str,
        "S3",
        STRINGS,
        object,
        RECORD,
        ("f4", (2,)),
        ml_dtypes.bfloat16,
    ],
)
def test_zeros_and_ones(dtype):
    names = ["zeros"] if dtype == "M8" else ["zeros", "ones"]
    for name in names:
        assert_same(getattr(tilefill, name)((2, 3), dtype), getattr(np, name)((2, 3), dtype))
        x = np.ones((2, 3), "i2").T
        assert_same(
            getattr(tilefill, f"{name}_like")(x, dtype), getattr(np, f"{name}_like")(x, dtype, "C")
        )


CLASSES = [getattr(np.dtypes, name) for name in np.dtypes.__all__ if name.endswith("DType")]
ABSTRACT_CLASSES = [kind for kind in CLASSES if "Abstract" in kind.__name__]  # np.zeros crashes
DTYPE_CLASSES = [kind for kind in CLASSES if kind not in ABSTRACT_CLASSES]


@pytest.mark.parametrize("kind", [*DTYPE_CLASSES, type(np.dtype(ml_dtypes.bfloat16))])
def test_a_dtype_may_be_named_by_its_class(kind):
    expected = np.zeros(2, kind)
    assert_same(tilefill.zeros(2, kind), expected)
    assert_same(tilefill.zeros_like([1, 2], kind), expected)
    assert type(tilefill.kernels.TensorSpec((2,), kind).dtype) is kind
    if expected.dtype.kind not in "SUmM" and expected.dtype.type is not np.void:  # need a size
        ones = np.ones(2, kind).tolist()
        for result in (
            tilefill.full(2, 1, kind),
            tilefill.ones(2, kind),
            tilefill.pad_batch([[1], [1, 1]], 1, dtype=kind)[0],
            tilefill.kernels.run("Fill", {}, {"shape": [2], "value": 1, "dtype": kind}),
        ):
            assert (type(result.dtype), result.tolist()) == (kind, ones)


@pytest.mark.parametrize("kind", [np.dtype, *ABSTRACT_CLASSES])
def test_an_abstract_dtype_class_is_refused(kind):
    for call in (tilefill.zeros, tilefill.ones, tilefill.copy, tilefill.kernels.TensorSpec):
        with pytest.raises(TypeError, match="not a dtype"):
            call(2, kind)


def test_an_unsized_dtype_fits_the_value():
    assert tilefill.full(2, "nodata", str).tolist() == ["nodata"] * 2
    assert tilefill.full(1, "nodata", np.dtypes.StrDType).tolist() == ["nodata"]
    assert tilefill.full(1, np.array("nodata", STRINGS), str).tolist() == ["nodata"]
    assert_same(tilefill.full(1, np.datetime64("2026-01"), "M8"), np.array(["2026-01"], "M8"))


def test_a_missing_string_stays_missing():
    assert np.isnan(tilefill.full(2, np.nan, np.dtypes.StringDType(na_object=np.nan))).all()


def test_records_are_cast_field_by_field():
    assert_same(tilefill.full(2, (1, 2.5, b"ab"), RECORD), np.array([(1, 2.5, b"ab")] * 2, RECORD))
    assert_same(
        tilefill.pad(np.zeros(1, RECORD), 1, constant_values=(1, 2)),
        np.pad(np.zeros(1, RECORD), 1, constant_values=(1, 2)),
    )
    for value, error in [
        ((300, 0, b""), OverflowError),
        ((1, 0, b"abc"), ValueError),
        ((1, 2), ValueError),
    ]:
        with pytest.raises(error):
            tilefill.full(1, value, RECORD)


@pytest.mark.parametrize(
    "make",
    [lambda c: array.array("B", c), bytearray, collections.deque, lambda c: memoryview(bytes(c))],
)
def test_a_colour_may_be_any_sequence(make):
    assert tilefill.full(3, make([49, 50, 51]), "u1").tolist() == [49, 50, 51]


def test_a_colour_keeps_swapped_bytes():
    assert_same(
        tilefill.full((2, 2), [[1.5, 2], [3, 4]], ">f4"), np.array([[1.5, 2], [3, 4]], ">f4")
    )


@pytest.mark.parametrize("dtype", ["U3", "S3", STRINGS, object, "M8[s]"])
def test_default_padding_is_numpys(dtype):
    x = np.array([1, 2]).astype(dtype)
    assert_same(tilefill.pad(x, 1), np.pad(x, 1))
