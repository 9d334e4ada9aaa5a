"""One column, as pyarrow, Polars, pandas and `datasets` each hold it, against its Python lists."""

import datetime
import itertools

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same
from support.properties import for_all, one_in

import tilefill
from tilefill import Collate, Ragged, pack, pad_batch

BIG = 2**60 + 1  # which float64 would round


def in_datasets(column):
    return datasets.Dataset(pa.table({"a": column}))


HOLDERS = {
    "pyarrow": lambda column: column,
    "Polars": lambda column: pl.from_arrow(pa.table({"a": column}), rechunk=False)["a"],
    "pandas": lambda column: pd.Series(column, dtype=pd.ArrowDtype(column.type)),
    "datasets": lambda column: in_datasets(column).with_format("arrow")["a"],
}
# These make Python's lists or NumPy's arrays of the rows.
ROW_HOLDERS = {
    "to_pandas": lambda column: column.to_pandas(),
    "its values": lambda column: column.to_pandas().to_numpy(),
    "pandas lists": lambda column: pd.Series(column.to_pylist(), dtype=object),
    "a datasets column": lambda column: in_datasets(column)["a"],
}
every_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


@st.composite
def columns(draw):
    """With the dtype and the depth of its elements."""
    dtype = np.dtype(draw(st.sampled_from(["?", "u1", "i4", "i8", "f4"])))
    inner = draw(st.lists(st.integers(1, 3), max_size=2), label="inner lengths")
    is_fixed = draw(st.booleans(), label="fixed sizes")
    has_nulls, is_uneven = draw(one_in(4), label="inner nulls"), draw(one_in(3), label="uneven")
    rng = np.random.default_rng(draw(st.integers(0, 999)))

    def entry(lengths):
        if has_nulls and rng.random() < 0.03:
            return None
        if not lengths:
            return dtype.type(BIG if dtype == "i8" else rng.integers(0, 3)).item()
        is_off = is_uneven and not is_fixed and rng.random() < 0.02
        return [entry(lengths[1:]) for _ in range(lengths[0] + is_off)]

    def row():
        lengths = [n + (is_uneven and not is_fixed and rng.random() < 0.3) for n in inner]
        return None if rng.random() < 0.2 else [entry(lengths) for _ in range(rng.integers(0, 4))]

    kind = pa.from_numpy_dtype(dtype)
    for length in reversed(inner):
        kind = pa.list_(kind, length if is_fixed else -1)
    kind = draw(st.sampled_from([pa.list_, pa.large_list]))(kind)
    chunks = [
        pa.array([row() for _ in range(rng.integers(1, 6))], kind)[rng.integers(0, 2) :]
        for _ in range(draw(st.integers(1, 3)))
    ]
    return pa.chunked_array([*chunks, pa.array([row()], kind)]), dtype, len(inner) + 1


def leaves(rows):
    return [x for entry in rows for x in (leaves(entry) if isinstance(entry, list) else [entry])]


def as_arrays(rows, dtype, rank):
    """NumPy's reading of each row, or the indices of the rows that it cannot read."""
    arrays, wrong = [], []
    for i, row in enumerate(rows):
        try:
            if None in leaves(row or []):
                raise ValueError
            arrays.append(np.array(row, dtype) if row else np.empty((0,) * rank, dtype))
        except ValueError:
            wrong.append(i)
    return arrays, wrong


def pasted(arrays):
    batch = np.zeros((len(arrays), *np.max([x.shape for x in arrays], axis=0)), arrays[0].dtype)
    for slot, x in zip(batch, arrays, strict=True):
        slot[tuple(map(slice, x.shape))] = x
    return batch


@pytest.mark.parametrize("name", [*HOLDERS, *ROW_HOLDERS])
def test_every_library_gives_the_batch_of_the_python_lists_or_refuses_alike(name):
    def check(draw):
        column, dtype, rank = draw(columns())
        arrays, wrong = as_arrays(column.to_pylist(), dtype, rank)
        if wrong and name in ("to_pandas", "its values") and dtype != np.bool:
            return  # pyarrow itself has made NaN of any null
        held = (HOLDERS | ROW_HOLDERS)[name](column)
        if wrong:
            for call in (pad_batch, pack, lambda x: Collate({"a": 0})({"a": x})):
                with pytest.raises(
                    ValueError, match=rf"(row|item) ({'|'.join(map(str, wrong))})\b"
                ):
                    call(held)
            return
        batch, expected = pad_batch(held), pasted(arrays)
        if not expected.size:
            assert (len(batch), batch.size) == (len(arrays), 0)
            return
        assert batch.tolist() == expected.tolist()
        assert batch.dtype == dtype or name in ("pandas lists", "a datasets column")
        filled = [x for x in arrays if len(x)]
        for call in (pack, Ragged.from_arrow) if name in HOLDERS else (pack,):
            if len({x.shape[1:] for x in filled}) > 1:
                with pytest.raises(ValueError, match=r"(row|item) \d+ has shape"):
                    call(held)
            else:
                assert call(held).values.tolist() == np.concatenate(filled).tolist()
                assert call(held).lengths.tolist() == list(map(len, arrays))

    for_all(120, check)


@every_holder
def test_a_key_that_is_not_padded_is_stacked_or_left_as_it_is(hold):
    def check(draw):
        column, dtype, rank = draw(columns())
        column = column[: draw(st.integers(1, 2))]
        rows = column.to_pylist()
        arrays, wrong = as_arrays(rows, dtype, rank)
        other = Collate({"ids": 0})({"ids": [[1]] * len(rows), "a": hold(column)})["a"]
        if wrong or None in rows or len({x.shape for x in arrays}) > 1:
            assert other == rows
        else:
            assert (other.tolist(), other.dtype, other.flags.writeable) == (rows, dtype, True)

    for_all(60, check)


def tensor_column(physical, permutation):
    kind = pa.fixed_shape_tensor(pa.int16(), physical.shape[1:], permutation=permutation)
    rows = pa.FixedSizeListArray.from_arrays(pa.array(physical.ravel()), physical[0].size)
    return pa.ExtensionArray.from_storage(kind, rows)


@pytest.mark.parametrize("name", ["pyarrow", "Polars", "pandas"])
@pytest.mark.parametrize("permutation", [None, *itertools.permutations(range(3))], ids=str)
def test_a_tensor_column_keeps_its_shape_and_permutation(name, permutation):
    physical = np.arange(4 * 24, dtype="i2").reshape(4, 2, 3, 4)
    whole = tensor_column(physical, permutation)
    held = HOLDERS[name](pa.chunked_array([whole[1:2], whole[2:]]))
    # As Arrow's specification has it. pyarrow's own to_numpy_ndarray errs on a cycle of three.
    expected = physical[1:].transpose(0, *np.add(permutation or (0, 1, 2), 1))
    assert_same(pad_batch(held), expected)
    assert_same(tilefill.copy(held), expected)
    assert_same(Ragged.from_arrow(held)[2], expected[2])
    assert_same(pack(held).values, np.concatenate(expected))
    batch = Collate({"a": 0})({"a": held, "b": held})
    assert_same(batch["a"], expected)
    assert_same(batch["b"], expected)


def test_tensors_in_lists_and_beside_null_rows():
    physical = np.arange(18, dtype="i2").reshape(3, 2, 3)
    tensors, logical = tensor_column(physical, [1, 0]), physical.transpose(0, 2, 1)
    lists = pa.ListArray.from_arrays([0, 2, 3], tensors)
    assert_same(pad_batch(lists), np.stack([logical[:2], [logical[2], logical[2] * 0]]))
    gappy = tensors.take(pa.array([2, None]))
    assert_same(pad_batch(gappy), np.stack([logical[2], logical[2] * 0]))
    first, second = Collate({"ids": 0})({"ids": [[1], [2]], "a": gappy})["a"]
    assert first.tolist() == logical[2].tolist() and second is None


@pytest.mark.parametrize(
    "column",
    [lambda d: d.with_format("arrow")["a"], lambda d: d.to_pandas()["a"], lambda d: d["a"]],
)
def test_the_arrays_of_datasets_with_a_free_first_axis(column):
    features = datasets.Features({"a": datasets.Array2D((None, 2), "int32")})
    dataset = datasets.Dataset.from_dict({"a": [[[1, 2]], [[3, 4], [5, 6]]]}, features)
    assert pad_batch(column(dataset)).tolist() == [[[1, 2], [0, 0]], [[3, 4], [5, 6]]]


WITH_A_NULL = [
    pa.array([BIG, None]),
    pa.chunked_array([[1.5], [None]], pa.float32()),
    pa.array([True, None]),
    pl.Series([BIG, None]),
    pl.Series([True, None]),
    pl.Series([[BIG, None]], dtype=pl.Array(pl.Int64, 2)),
    pd.Series([BIG, None], dtype="Int64"),
    pd.Series([True, None], dtype="boolean"),
    pd.Series([1.5, None], dtype="Float32"),
    pd.Series([BIG, None], dtype="int64[pyarrow]"),
    pd.Series([1, None], dtype="category"),
    pd.array([BIG, None]),
    pl.DataFrame({"a": [BIG, None]}),
]


@pytest.mark.parametrize("column", WITH_A_NULL, ids=range(len(WITH_A_NULL)))
def test_a_null_never_becomes_a_number(column):
    for call in (
        lambda: pad_batch([column]),
        lambda: pad_batch([column], dtype=bool),
        lambda: pad_batch([column], dtype="U30"),
        lambda: pad_batch([[column]]),
        lambda: pack([column], dtype="f4"),
        lambda: tilefill.tile(column, 2),
        lambda: tilefill.copy(column, bool),
        lambda: tilefill.copy([column, column], std=2),
        lambda: tilefill.full(2, column, "f8"),
    ):
        with pytest.raises(ValueError, match="null"):
            call()


@pytest.mark.parametrize("column", [pa.array([BIG, None]), pl.Series([BIG, None])], ids=type)
def test_objects_hold_a_null_and_its_neighbours_exactly(column):
    assert pad_batch([column], dtype=object).tolist() == [[BIG, None]]
    assert tilefill.copy([column], object).tolist() == [[BIG, None]]
    assert tilefill.full(2, column, object).tolist() == [BIG, None]


def test_a_null_that_numpy_can_hold_is_kept():
    assert tilefill.tile(pa.array(["a", None]), 2).tolist() == ["a", None] * 2
    assert np.isnat(tilefill.tile(pa.array([0, None], pa.timestamp("s")), 1)).tolist() == [0, 1]
    assert np.isnan(pad_batch([pd.Series([1, np.nan]).array])).tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="null"):
        tilefill.copy(pa.array(["a", None]), "U4")


@every_holder
def test_rows_of_text_and_of_dates(hold):
    words = pa.chunked_array([[["a"], None, ["bc", "d"]]])
    assert pad_batch(hold(words), "").tolist() == [["a", ""], ["", ""], ["bc", "d"]]
    assert pad_batch(hold(words), "", dtype=np.dtypes.StringDType())[2].tolist() == ["bc", "d"]
    with pytest.raises(ValueError, match="row 1 has a null"):
        pad_batch(hold(pa.chunked_array([[["a"], [None]]])), dtype="U4")
    dates = pa.chunked_array([[[BIG], []]], pa.list_(pa.timestamp("ns")))
    assert_same(pad_batch(hold(dates)), np.array([[BIG], [0]], "M8[ns]"))


@every_holder
def test_structs_are_refused_or_left_exact(hold):
    point = {"id": BIG, "x": 0.5}
    rows, flat = hold(pa.chunked_array([[[point]]])), hold(pa.chunked_array([[point]]))
    for call in (
        lambda: pad_batch(rows),
        lambda: pad_batch([flat]),
        lambda: tilefill.tile(flat, 1),
    ):
        with pytest.raises(TypeError, match="one of its fields"):
            call()
    batch = Collate({"ids": 0})({"ids": [[1]], "rows": rows, "flat": flat})
    assert (batch["rows"], batch["flat"]) == ([[point]], [point])


@pytest.mark.parametrize("table", [pl.DataFrame, pd.DataFrame, pa.table])
def test_a_table_whose_integers_would_be_rounded_is_refused(table):
    assert tilefill.copy(table({"a": [1], "b": [0.5]})).tolist() == [[1, 0.5]]
    with pytest.raises(ValueError, match="'a' would be rounded"):
        tilefill.copy(table({"a": [BIG], "b": [0.5]}))


@pytest.mark.parametrize("name", ["pyarrow", "Polars", "pandas"])
def test_nanoseconds_are_kept_or_refused(name):
    def left(values, kind):
        column = HOLDERS[name](pa.chunked_array([values], kind))
        return Collate({"ids": 0})({"ids": [[1]], "a": column})["a"]

    assert left([BIG], pa.timestamp("ns"))[0].value == BIG
    assert left([[BIG]], pa.list_(pa.duration("ns")))[0][0].value == BIG
    pair = pa.struct({"at": pa.timestamp("ns"), "x": pa.float64()})
    assert left([{"at": BIG, "x": np.nan}], pair)[0]["at"].value == BIG
    assert left([1000], pa.time64("ns")) == [datetime.time(microsecond=1)]
    with pytest.raises(ValueError, match=r"key 'a': .*nanoseconds"):
        left([1001], pa.time64("ns"))
