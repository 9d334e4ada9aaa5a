"""A call with plain NumPy arrays skips the job and the adapters, but none of their checks."""

import numpy as np
import pytest
from support.arrays import assert_same

import tilefill
from tilefill import kernels
from tilefill._run import execute

X = np.arange(6, dtype=np.int32).reshape(2, 3)

# Each gives an int32 result of shape (4, 3).
WRITES = {
    "tile": lambda x, out: tilefill.tile(x, (2, 1), out=out),
    "expand": lambda x, out: tilefill.expand(x[1], (4, 3), out=out),
    "repeat": lambda x, out: tilefill.repeat(x, 2, 0, out=out),
    "repeat by counts": lambda x, out: tilefill.repeat(x, [1, 3], 0, out=out),
    "pad": lambda x, out: tilefill.pad(x, ((1, 1), (0, 0)), value=9, out=out),
    "pad from edges": lambda x, out: tilefill.pad(x, ((2, 0), (0, 0)), "wrap", out=out),
    "kernel": lambda x, out: tile_kernel().run(out, input=x),
}
CALLS = {
    **{name: lambda write=write: write(X, None) for name, write in WRITES.items()},
    **{f"{name}, out": lambda write=write: write(X, empty()) for name, write in WRITES.items()},
    "full": lambda: tilefill.full((2, 3), 7, np.int8),
    "zeros": lambda: tilefill.zeros(5),
    "fill": lambda: tilefill.fill(empty(), 7),
}


def tile_kernel():
    return kernels.configure("Tile", {"input": X, "multiples": [2, 1]})


def empty():
    return np.full((4, 3), -1, np.int32)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_plain_calls_take_it_and_plan_only_once(call, monkeypatch):
    with tilefill.use_backend("numpy"):
        expected = call()
    monkeypatch.delattr(execute, "prepare")
    assert_same(call(), expected)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_bad_out_with_a_cached_layout_is_refused(write):
    write(X, empty())
    read_only = empty()
    read_only.flags.writeable = False
    for out, error in [
        (read_only, ValueError),
        (empty().view(np.uint32), TypeError),
        (empty().view(">i4"), TypeError),
        (np.ma.array(empty()), TypeError),
    ]:
        with pytest.raises(error):
            write(X, out)
        assert out.tobytes() == empty().tobytes()


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_an_out_with_a_cached_layout_may_overlap_the_input(write):
    expected, out = write(X, empty()), empty()
    out[1:3] = X
    assert_same(write(out[1:3], out), expected)


def test_counts_inside_out_are_read_before_it_is_written():
    x, out = np.array([7, 8]), np.array([3, 1, 0, 0])
    tilefill.repeat(x, np.array([3, 1]), out=np.empty_like(out))
    assert tilefill.repeat(x, out[:2], out=out).tolist() == [7, 7, 7, 8]


def test_dtypes_of_one_size_share_a_plan_but_not_their_results():
    for dtype in ["<i8", ">i8", "M8[s]", "M8[ns]", "f8", "S8", "O", "i4,i4", "O,"]:
        x = np.arange(3).astype(dtype)
        assert_same(tilefill.tile(x, 2), np.tile(x, 2))
