"""What counts as an array or a row, wherever one is passed, and what is refused by name."""

import collections
import datetime
import enum
import fractions
import tracemalloc
import types

import dask.array as da
import numpy as np
import pandas as pd
import pint
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import xarray as xr
from support.arrays import assert_same

import tilefill
from tilefill import kernels

ROW = np.array([1, 2])
KM = pint.UnitRegistry().km
FLAG = enum.Flag("Flag", "a b").a


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyArray:
    def __init__(self, array):
        self.__array__ = lambda dtype=None, copy=None: array


class Indexable:
    def __init__(self, entries):
        self.entries = entries

    def __len__(self):
        return len(self.entries)

    def __getitem__(self, index):
        return self.entries[index]


def labelled(array):
    return xr.DataArray(array, attrs={"units": "km"})


AS_AN_ARRAY = {
    "x": lambda row: tilefill.tile(row, 2),
    "x, widths by axis": lambda row: tilefill.pad(row, {-1: 1}),
    "model": tilefill.zeros_like,
    "item": lambda row: tilefill.pad_batch([row, [3]]),
    "counts": lambda row: tilefill.repeat([5, 6], row),
    "kernel input": lambda row: kernels.run("Tile", {"input": row, "multiples": [2]}),
}
ANYWHERE = AS_AN_ARRAY | {
    "row of x": lambda row: tilefill.pad([row, row], 1),
    "row of an item": lambda row: tilefill.pad_batch([[row], []]),
    "value": lambda row: tilefill.full((2, 2), row),
    "value, cast": lambda row: tilefill.full((2, 2), row, "f4"),
    "value, as objects": lambda row: tilefill.full((2, 2), row, object),
    "value, as text": lambda row: tilefill.full((2, 2), row, str),
    "row of a value": lambda row: tilefill.fill(np.zeros((2, 2)), (row, row)),
    "constant_values": lambda row: tilefill.pad([7], 1, constant_values=row),
    "row of constant_values": lambda row: tilefill.pad([7], 1, constant_values=[row]),
}
AS_SIZES = {
    "shape": tilefill.zeros,
    "repetitions": lambda row: tilefill.tile([1], row),
    "target": lambda row: tilefill.expand([1], row),
    "widths": lambda row: tilefill.pad([1], row),
    "a pair of widths": lambda row: tilefill.pad([1], [row]),
    "repeats by axis": lambda row: tilefill.repeat([[1]], row, (0, 1)),
    "axes": lambda row: tilefill.repeat([[[1]]], 2, row),
    "item shape": lambda row: tilefill.pad_batch([[[1]]], shape=row),
    "multiples": lambda row: tilefill.pad_batch([[[1]]], multiple_of=row),
    "dims": lambda row: kernels.run("Fill", {"dims": row, "value": 1}),
    "spec": lambda row: np.array(kernels.TensorSpec(row, "f4").shape),
}


def each(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


@each(ANYWHERE | AS_SIZES)
@pytest.mark.parametrize(
    "make",
    [
        OnlyDlpack,
        OnlyArray,
        labelled,
        pd.Series,
        pa.array,
        memoryview,
        collections.deque,
        Indexable,
    ],
)
def test_arrays_and_rows_of_any_origin_are_read(call, make):
    assert call(make(ROW)).tolist() == call(ROW).tolist()


def test_a_dlpack_object_keeps_its_dtype_and_layout():
    x = torch.arange(6, dtype=torch.int16).reshape(2, 3).T
    assert_same(tilefill.tile(OnlyDlpack(x), 2), np.tile(x.numpy(), 2))
    assert_same(tilefill.pad_batch(OnlyDlpack(x)), x.numpy())


@each(ANYWHERE)
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (np.ma.array(ROW, mask=[0, 1]), "MaskedArray"),
        (da.from_array(np.ma.array(ROW, mask=[0, 1])), "MaskedArray"),
        (OnlyArray(np.ma.array(ROW, mask=[0, 1])), "its mask"),
        (ROW.view(type("Special", (np.ndarray,), {})), "Special"),
        (ROW * KM, "units"),
        (xr.DataArray(ROW * KM), "units"),
        (collections.UserDict({1: 0, 2: 0}), "UserDict"),
        (OnlyDlpack(torch.ones(2, requires_grad=True)), "cannot read a OnlyDlpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_numpy_would_strip_is_refused(call, row, message):
    with pytest.raises(TypeError, match=message):
        call(row)


@each({name: call for name, call in ANYWHERE.items() if name != "value, as objects"})
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, np.ma.masked], "MaskedConstant"),
        (Indexable([1, np.ma.masked]), "MaskedConstant"),
        ([1 * KM, 2 * KM], "units"),
        ([torch.ones((), requires_grad=True)] * 2, "requires grad"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_scalars_that_numpy_would_strip_are_refused(call, row, message):
    with pytest.raises(TypeError, match=message):
        call(row)


def test_sizes_with_units_are_refused():
    with pytest.raises(TypeError, match="units"):
        tilefill.zeros(3 * KM)


def test_pandas_times_keep_their_nanoseconds():
    assert tilefill.pad_batch([[pd.Timedelta(5)]], dtype="m8[ns]").tolist() == [[5]]
    assert tilefill.full(1, pd.Timestamp(123), "M8[ns]").tolist() == [123]


@each(AS_AN_ARRAY | AS_SIZES)
@pytest.mark.parametrize(
    "collection",
    [{1, 2}, {1: 2}.values(), iter([1, 2]), scipy.sparse.csr_array([1, 2])],
    ids=lambda value: type(value).__name__,
)
def test_a_collection_is_not_taken_for_one_object(call, collection):
    with pytest.raises(TypeError, match=f"{type(collection).__name__}|int64 tensor, got object"):
        call(collection)


@pytest.mark.parametrize(
    "element", [None, fractions.Fraction(1, 3), datetime.date.max, object(), FLAG]
)
def test_a_lone_object_is_one_element_as_in_numpy(element):
    assert_same(tilefill.repeat(element, 2), np.repeat(element, 2))


@pytest.mark.parametrize(
    "value",
    [
        {"a": 1},
        types.MappingProxyType({}),
        {1},
        FLAG,
        np.dtype("f4"),
        np.ndarray,
        Indexable({"a": 1}),
    ],
)
def test_any_object_may_be_a_value(value):
    for result in (
        tilefill.full(2, value),
        tilefill.full(2, value, object),
        kernels.run("Fill", {"dims": [2], "value": value}),
    ):
        assert result[0] is result[1] is value


def test_objects_are_stored_as_they_came():
    assert tilefill.full(2, pd.Series([1, None], dtype="Int64"), object).tolist() == [1, pd.NA]
    assert tilefill.pad_batch([[1 * KM], []], dtype=object)[0, 0] == 1 * KM
    ragged = [torch.ones(1), torch.ones(2)]
    assert tilefill.pad_batch([ragged], dtype=object)[0, 1] is ragged[1]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (list(pa.array([[1, 2], [3]])), "item 0: .*Int64Scalar"),
        ([pa.array([[1, 2], [3]])], "item 0: .*ListArray as objects"),
        ([pd.Series([[1]], dtype=pd.ArrowDtype(pa.list_(pa.int8())))], "Series as objects"),
        (pa.table({"ids": [[1, 2], [3]]}), "Table, which is a table"),
        (pd.DataFrame([[5, 6], [7, 8]]), "DataFrame, which is a table"),
        (np.ones((2, 2)) * KM, "item 0: .*units"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_items_that_are_not_rows_are_refused(items, message):
    with pytest.raises(TypeError, match=message):
        tilefill.pad_batch(items)


def test_columns_whose_entries_are_rows():
    assert tilefill.pad_batch(pd.Series([[1, 2], [3]])).tolist() == [[1, 2], [3, 0]]
    assert tilefill.pad_batch([pd.Series(["a", "b"]), ["c"]], "").tolist()[1] == ["c", ""]


@each(ANYWHERE)
@pytest.mark.parametrize("copies", [1, 2])
def test_a_list_that_contains_itself(call, copies):
    endless = []
    endless.extend([endless] * copies)
    with pytest.raises(ValueError, match="contains itself"):
        call(endless)


def test_an_array_that_contains_itself():
    endless = np.empty((), object)
    endless[()] = [endless]
    with pytest.raises(ValueError, match="contains itself"):
        tilefill.full(1, endless, "f4")
    with pytest.raises(TypeError, match="not a number"):
        tilefill.pad_batch([[endless]])


@each(AS_SIZES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ones((3, 600, 600), "u1"),
        lambda: np.ones(10**6, int),
        lambda: torch.ones(1000, 1000),
        lambda: OnlyArray(np.ones((1000, 1000), int)),
        lambda: da.ones((10**6, 10**6)),
        lambda: (1,) * 10**6,
        lambda: range(10**12),
    ],
    ids=["image", "vector", "tensor", "foreign", "lazy", "tuple", "range"],
)
def test_data_in_place_of_sizes_is_refused_without_reading_it(call, make):
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises((TypeError, ValueError), match=r"64 axes at most|must be 1-D"):
            call(data)
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


def test_long_rows_of_counts_for_several_axes():
    x, counts = np.arange(40_000).reshape(200, 200), np.arange(400).reshape(2, 200) % 3
    for given in (counts, torch.from_numpy(counts), pd.DataFrame(counts)):
        assert_same(tilefill.repeat(x, given, (0, 1)), x.repeat(counts[0], 0).repeat(counts[1], 1))
