import itertools
import math

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import calls
from support.arrays import assert_same, random_shape, random_values
from support.properties import for_all

import tilefill
from tilefill import _registry, kernels


def random_chunks(random, length):
    cuts = sorted(random.randint(0, length) for _ in range(random.randrange(4)))
    return tuple(b - a for a, b in itertools.pairwise([0, *cuts, length]))


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_equals_numpy_under_any_chunking(make_call):
    def check(random):
        dtype = np.dtype(random.choice(["u1", ">f4", "c16", object]))
        x = random_values(random, random_shape(random, dtype, random.randrange(4), 1500), dtype)
        call, expected = make_call(random, x)
        chunks = [random_chunks(random, n) for n in x.shape]
        limit = max(expected.nbytes // random.choice([1, 5, 40]), dtype.itemsize)
        with dask.config.set({"array.chunk-size": limit}):
            result = call(da.from_array(x, chunks=tuple(chunks)))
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
    monkeypatch.setattr(_registry, "_kernels", dict(_registry._kernels))
    kernels.register("Tile", "cpu", lambda call: call.out.fill(tilefill.get_num_threads()))
    try:
        assert (tilefill.tile(da.zeros(4, chunks=2), 2).compute() == 1).all()
    finally:
        _registry._changed()


def test_different_values_get_different_keys():
    values = [["a-b", "c"], ["a", "b-c"]]
    results = dask.compute(*[tilefill.full(2, value, object, like=da.ones(1)) for value in values])
    assert [result.tolist() for result in results] == values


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
