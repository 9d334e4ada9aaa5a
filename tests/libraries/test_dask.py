import itertools
import math
import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import strategies as st
from support import calls
from support.arrays import arrays, assert_same, shapes
from support.engines import HOST
from support.processes import run_python
from support.properties import for_all

import tilefill
from tilefill import kernels
from tilefill._run import registry


@st.composite
def chunkings(draw, length):
    cuts = sorted(draw(st.lists(st.integers(0, length), max_size=3)))
    return tuple(b - a for a, b in itertools.pairwise([0, *cuts, length]))


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_equals_numpy_under_any_chunking(make_call):
    def check(draw):
        dtype = np.dtype(draw(st.sampled_from(["u1", ">f4", "c16", object])))
        x = draw(
            arrays(HOST, draw(shapes(dtype, draw(st.integers(0, 3)), 1500)), dtype), label="x"
        ).array
        call = draw(make_call(HOST, x), label="call")
        chunks, expected = draw(st.tuples(*map(chunkings, x.shape)), label="chunks"), call.expected
        size = math.prod(filter(None, expected.shape))
        limit = max(size // draw(st.sampled_from([1, 5, 40])), 1) * dtype.itemsize
        with dask.config.set({"array.chunk-size": limit}):
            result = call(da.from_array(x, chunks=chunks))
        assert (result.shape, result.dtype) == (expected.shape, dtype)
        assert math.prod(result.chunksize) * dtype.itemsize <= limit
        assert_same(np.asarray(result.compute(scheduler="sync"), dtype), expected)

    for_all(40, check)


def test_creation():
    x = da.ones((5, 3), chunks=2, dtype="i2")
    for result, expected in [
        (tilefill.full_like(x, [1, 2, 3]), np.full((5, 3), [1, 2, 3], "i2")),
        (tilefill.zeros_like(x, bool), np.zeros((5, 3), bool)),
        (tilefill.ones((0, 2), like=x), np.ones((0, 2))),
        (tilefill.full((), 7, like=x), np.array(7)),
    ]:
        assert isinstance(result, da.Array)
        assert_same(np.asarray(result), expected)
    assert tilefill.ones_like(x).chunks == x.chunks
    assert tilefill.zeros((10**6, 10**6), like=x).nbytes == 8 * 10**12


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tilefill.pad(x, 50_000, "reflect"),
        lambda x: tilefill.pad(x, 50_000),
        lambda x: tilefill.tile(x, (1000, 1000)),
        lambda x: tilefill.repeat(x, 1000, (0, 1)),
        lambda x: tilefill.expand(x, (10**6, 100, 100)),
    ],
)
def test_chunks_stay_near_the_configured_size(call):
    result = call(da.ones((100, 100), chunks=25))
    wanted = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    assert math.prod(result.chunksize) * 8 <= wanted
    assert result.nbytes / result.npartitions > wanted / 4
    assert len(result.dask) == result.npartitions + 16


def test_a_chunk_reads_only_the_chunks_that_it_needs():
    read = []

    def block(block_id=None):
        read.append(block_id[0])
        return np.arange(10) + 10 * block_id[0]

    x = da.map_blocks(block, chunks=((10,) * 20,), meta=np.array([0]))
    for result, expected in [
        (tilefill.pad(x, 2, "wrap").blocks[0], [0, 19]),
        (tilefill.pad(x, 2, "reflect").blocks[5], [5]),
        (tilefill.repeat(x, 3).blocks[7], [7]),
    ]:
        read.clear()
        result.compute(scheduler="sync")
        assert sorted(read) == expected


def test_tasks_use_one_thread(monkeypatch):
    monkeypatch.setattr(registry, "_kernels", dict(registry._kernels))
    kernels.register("Tile", "cpu", lambda call: call.out.fill(tilefill.get_num_threads()))
    try:
        assert (tilefill.tile(da.zeros(4, chunks=2), 2).compute() == 1).all()
    finally:
        registry._changed()


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("f8", [np.nan, -np.nan]),
        ("f4", [0.0, -0.0]),
        ("f4", np.array([0x7FC00001, 0x7FC00002], "u4").view("f4")),
        ("c8", [complex(np.nan, 0), complex(-np.nan, 0)]),
        ("f4,f4", [np.array((np.nan, 0), "f4,f4"), np.array((-np.nan, 0), "f4,f4")]),
        (object, [np.nan, -np.nan]),
        (object, [["a-b", "c"], ["a", "b-c"]]),
        (np.dtypes.StringDType(), ["a", "a\0"]),
    ],
)
def test_keys_follow_every_byte_of_a_value(dtype, values):
    x = np.zeros(0, dtype)
    lazy = da.from_array(x, chunks=-1)
    for call in (
        lambda x, value: tilefill.pad(x, 1, value=value),
        lambda x, value: tilefill.pad(x, 1, constant_values=value),
        lambda x, value: tilefill.full(2, value, dtype, like=x),
    ):
        results = dask.compute(*[call(lazy, value) for value in values])
        for result, value in zip(results, values, strict=True):
            assert pickle.dumps(result.tolist()) == pickle.dumps(call(x, value).tolist())
            assert call(lazy, value).name == call(lazy, value).name


def test_keys_tell_equal_objects_apart():
    markers, x = [object(), object()], da.from_array(np.zeros(1, object), chunks=1)
    results = dask.compute(*[tilefill.full_like(x, marker) for marker in markers])
    assert [result[0] for result in results] == markers


@pytest.mark.parametrize("element", [[1, 2], (1, 2), [], np.arange(2), {"a": 1}, np.float32(1)])
def test_a_chunk_with_no_axes_is_one_object(element):
    objects = np.empty(1, object)
    objects[0] = element
    x = da.from_array(objects, chunks=1)[0]
    for result in (tilefill.tile(x, 2), tilefill.repeat(x, 2), tilefill.expand(x, 2)):
        first, second = result.compute(scheduler="sync")
        assert first is second and repr(first) == repr(element)


def test_lazy_counts_are_computed():
    x, counts = np.arange(4).reshape(2, 2), np.array([1, 2])
    for given in (x, da.from_array(x)):
        for repeats, axis, expected in [
            (da.from_array(counts), 0, x.repeat(counts, 0)),
            (da.from_array(counts).sum(), None, x.repeat(3)),
            (da.from_array(counts), (0, 1), x.repeat(2, 1)),
            ((da.from_array(counts), 2), (0, 1), x.repeat(counts, 0).repeat(2, 1)),
        ]:
            assert_same(np.asarray(tilefill.repeat(given, repeats, axis)), expected)


def test_query_planning_is_refused_by_name():
    code = """
        import dask.array as da, tilefill
        try:
            print(tilefill.tile(da.ones(1), 2).compute())
        except TypeError as error:
            print(error)
    """
    assert "array.query-planning" in run_python(code, DASK_ARRAY__QUERY_PLANNING="True")


@pytest.mark.parametrize("change", [lambda block: block / 2, np.ma.array])
def test_chunks_that_belie_their_array_are_refused(change):
    with pytest.raises(TypeError, match=r"declares|Masked"):
        tilefill.tile(da.arange(4).map_blocks(change, meta=np.array([0])), 2).compute()


def test_refusals():
    x = da.arange(4)
    for call, message in [
        (lambda: tilefill.tile(x[x > 1], 2), "compute_chunk_sizes"),
        (lambda: tilefill.tile(x, 2, out=np.zeros(8, int)), "store"),
        (lambda: tilefill.fill(x, 1), "in place"),
        (lambda: tilefill.pad_batch([x]), "compute"),
        (lambda: tilefill.pad_batch([x], dtype="f4"), "compute"),
        (lambda: tilefill.pad(x, 1, value=x.mean()), "compute"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_on_a_cluster_of_two_processes():
    x, counts = np.arange(77).reshape(7, 11), np.arange(41) % 3
    lazy = tilefill.repeat(tilefill.pad(da.from_array(x, chunks=3), 17, "reflect"), counts, 0)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "dashboard_address": None,
    }
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        assert_same(lazy.compute(), np.pad(x, 17, "reflect").repeat(counts, 0))
        assert min(client.run(lambda: tilefill.cache_info().limit).values()) <= 250_000_000


def test_workers_in_the_users_process_leave_its_cache_alone():
    code = """
        import dask.array as da, tilefill
        from distributed import Client, LocalCluster
        lazy = tilefill.tile(da.ones(2), 2)
        options = dict(host="127.0.0.1", protocol="tcp", dashboard_address=None, processes=False)
        with LocalCluster(n_workers=1, memory_limit="2GB", **options) as cluster, Client(cluster):
            print(lazy.compute().sum(), lazy.compute(scheduler="sync").sum())
        print(tilefill.cache_info().limit)
    """
    assert run_python(code, TILEFILL_CACHE_BYTES="4000000000").split() == ["4.0"] * 2 + [
        "4000000000"
    ]
