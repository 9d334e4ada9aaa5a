"""Real Arrow columns, against what pyarrow itself makes of them."""

import gc
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same
from support.processes import run_python
from support.properties import for_all

from tilefill import Ragged, pack, pad_batch

ROWS = [[1, 2, 3], [], None, [4]]
COLUMN = pa.array(ROWS, pa.list_(pa.int32()))
BATCH = np.array([[1, 2, 3], [0, 0, 0], [0, 0, 0], [4, 0, 0]], np.int32)


def lists(ragged):
    return [row.tolist() for row in ragged]


def test_any_column_equals_its_python_lists():
    def check(draw):
        dtype = np.dtype(draw(st.sampled_from("??bBhHiIlLefd")))
        element = draw(st.lists(st.integers(1, 3), max_size=2), label="element")
        kind = draw(st.sampled_from(["list", "large", "view", "large view", "fixed"]), label="kind")
        rng = np.random.default_rng(draw(st.integers(0, 999)))

        def chunk():
            skipped, total = rng.integers(0, 12, 2)
            flat = rng.integers(0, 2 if dtype.kind == "b" else 99, (skipped + total, *element))
            values = pa.array(flat.astype(dtype).reshape(-1))
            for size in reversed(element):
                values = pa.FixedSizeListArray.from_arrays(values, size)
            values, count = values[skipped:], total // 2 if kind == "fixed" else rng.integers(0, 6)
            nulls = pa.array(rng.random(count) < 0.2, pa.bool_())
            if kind == "fixed":
                rows = pa.FixedSizeListArray.from_arrays(values[: 2 * count], 2, mask=nulls)
            elif "view" in kind:  # in any order, and overlapping
                starts, ends = np.sort(rng.integers(0, total + 1, (2, count)), axis=0)
                array = pa.LargeListViewArray if "large" in kind else pa.ListViewArray
                rows = array.from_arrays(starts, ends - starts, values, mask=nulls)
            else:
                offsets = np.sort(rng.integers(0, total + 1, count + 1))
                array = pa.LargeListArray if kind == "large" else pa.ListArray
                rows = array.from_arrays(offsets, values, mask=nulls)
            return rows[rng.integers(0, 3) :]

        chunks = [chunk() for _ in range(draw(st.integers(1, 4)))]
        column = pa.chunked_array(chunks) if len(chunks) > 1 else chunks[0]
        expected = [row or [] for row in column.to_pylist()]
        ragged = Ragged.from_arrow(column)
        assert lists(ragged) == lists(pack(column)) == expected
        index = rng.integers(0, len(expected), 5) if expected else []
        chosen = [np.array(expected[i], dtype).reshape(-1, *element) for i in index]
        assert_same(ragged[index].values, np.concatenate([np.empty((0, *element), dtype), *chosen]))
        batch, mask = pad_batch(column, return_mask=True)
        assert [row[marks].tolist() for row, marks in zip(batch, mask, strict=True)] == expected
        assert (batch.dtype, batch.shape[2:]) == (dtype, tuple(element))

    for_all(300, check)


class OnlyArray:
    def __arrow_c_array__(self, requested_schema=None):
        return COLUMN.__arrow_c_array__(requested_schema)


class OnlyStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.chunked_array([COLUMN[:1], COLUMN[1:]]).__arrow_c_stream__(requested_schema)


def from_parquet(folder):
    pq.write_table(pa.table({"ids": COLUMN}), folder / "ids.parquet", row_group_size=3)
    return pq.read_table(folder / "ids.parquet", memory_map=True)["ids"]


def from_disk(folder):
    datasets.Dataset(pa.table({"ids": COLUMN[::-1]})).save_to_disk(folder / "dataset")
    dataset = datasets.load_from_disk(folder / "dataset").select([3, 2, 1, 0])
    return dataset.with_format("arrow")["ids"]


SOURCES = {
    "Polars": lambda _: pl.Series(ROWS, dtype=pl.List(pl.Int32)),
    "Polars in chunks": lambda _: pl.concat([pl.Series(COLUMN[:1]), pl.Series(COLUMN[1:])]),
    "pandas": lambda _: pd.Series(COLUMN, dtype=pd.ArrowDtype(COLUMN.type)),
    "Parquet": from_parquet,
    "datasets": from_disk,
    "only an array": lambda _: OnlyArray(),
    "only a stream": lambda _: OnlyStream(),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_columns_of_other_libraries(source, tmp_path):
    column = source(tmp_path)
    assert_same(pad_batch(column), BATCH)
    assert_same(
        pad_batch(Ragged.from_arrow(column)[[3, 0]], dtype="i8"), BATCH[[3, 0]].astype("i8")
    )
    assert pack(column).offsets.tolist() == [0, 3, 3, 3, 4]


def test_a_series_that_arrow_cannot_give_is_read_by_rows():
    assert_same(
        pad_batch(pd.Series([np.ones((1, 2), "i1"), np.ones((1, 1), "i1")])),
        np.array([[[1, 1]], [[1, 0]]], "i1"),
    )
    assert pad_batch(pl.Series([["a"], ["b", "c"]]), "", dtype="U1").tolist() == [
        ["a", ""],
        ["b", "c"],
    ]
    assert (
        pad_batch(pl.Series([1, 2])).tolist()
        == pad_batch(pd.Series([1, 2], dtype="Int8")).tolist()
        == [1, 2]
    )
    series = pd.Series([[1, None]], dtype=pd.ArrowDtype(COLUMN.type))
    assert pad_batch(series, dtype=object).tolist() == [[1, None]]


@pytest.mark.parametrize("values", [pa.array([1, None]), pl.Series([1, None])], ids=type)
def test_flat_values_with_nulls_are_refused(values):
    with pytest.raises(ValueError, match="values has nulls"):
        Ragged(values, [0, 2])


def test_no_value_is_copied_and_a_row_keeps_its_buffer():
    values = np.arange(4_000_000, dtype="i4")
    whole = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, 1000), values)
    column = pa.chunked_array([whole[:1000], whole[1000:]])
    allocated = pa.total_allocated_bytes()
    tracemalloc.start()
    ragged = Ragged.from_arrow(column)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - allocated < values.nbytes / 20
    assert np.shares_memory(ragged[1500], values) and not ragged[1500].flags.writeable

    gc.collect()
    allocated = pa.total_allocated_bytes()
    row = Ragged.from_arrow(pa.array([[7] * 100_000, [8]]))[[1]][0]
    gc.collect()
    assert pa.total_allocated_bytes() - allocated >= 800_000 and row.tolist() == [8]
    del row
    assert pa.total_allocated_bytes() <= allocated


PAIRS = pa.list_(pa.list_(pa.int8(), 2))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1], [], [2, None]]),
        pa.array([[None], [1], [], [None, 2]])[1:],
        pa.chunked_array([[[True], None], [[None]]], pa.list_(pa.bool_())),
        pa.array([[[1, 2]], [], [None]], PAIRS),
        pa.array([[[1, 2]], [], [[1, None]]], PAIRS),
        pa.array([[], [], [None]]),
        pl.Series([[1.0], [], [None]]),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("call", [Ragged.from_arrow, pad_batch, pack])
def test_a_null_inside_a_row_is_named(call, column):
    with pytest.raises(ValueError, match="row 2 has a null"):
        call(column)


def test_nulls_that_no_row_reaches_do_no_harm():
    values, nulls = pa.array([1, None, 2, None]), pa.array([False, True, False])
    assert lists(Ragged.from_arrow(pa.ListArray.from_arrays([0, 1, 2, 3], values, mask=nulls))) == [
        [1],
        [],
        [2],
    ]
    assert pad_batch(pa.array([[], None]), dtype="i8").shape == (2, 0)
    assert_same(pad_batch(pa.chunked_array([], PAIRS)), np.empty((0, 0, 2), "i1"))


@pytest.mark.parametrize(("wrong", "problem"), [(0, "falls"), (-1, "falls"), (4, "passes the end")])
def test_broken_offsets_are_named(wrong, problem):
    offsets = np.array([0, 1, 3], np.int32)
    column = pa.chunked_array(
        [COLUMN, pa.ListArray.from_arrays(offsets, pa.array([1, 2, 3], "i4"))]
    )
    before = Ragged.from_arrow(column)
    offsets[2] = wrong
    with pytest.raises(ValueError, match=f"^Ragged.from_arrow: row 5 .*{problem}"):
        Ragged.from_arrow(column)
    assert before[5].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([1]), "holds int64, not lists"),
        (pa.array([["a"]]), "must hold numbers"),
        (pa.table({"ids": COLUMN}), "a table"),
        (pl.DataFrame({"ids": [[1]]}), "a table"),
        (datasets.Dataset.from_dict({"ids": [[1]]})["ids"], r"with_format\('arrow'\)"),
        ([[1]], "no Arrow PyCapsule interface"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_things_are_refused(column, message):
    with pytest.raises(TypeError, match=message):
        Ragged.from_arrow(column)


def test_pyarrow_is_needed_only_on_use():
    printed = run_python(
        """
        import sys
        sys.modules["pyarrow"] = None
        import polars, tilefill
        column = polars.Series([[1], [2, 3]])
        assert tilefill.pad_batch(column).tolist() == [[1, 0], [2, 3]]
        try:
            tilefill.Ragged.from_arrow(column)
        except ImportError as error:
            print(error)
        """
    )
    assert "'arrow' extra" in printed
