"""A call with plain NumPy arrays skips the job and the adapters, but none of their checks."""

import copy
import warnings

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same
from support.calls import MODES
from support.properties import for_all

import tilefill
from tilefill import kernels
from tilefill._run import execute
from tilefill._tilefill_native import shortcuts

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
def test_plain_calls_are_never_planned_in_python(call, monkeypatch):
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


_NUMBERS = st.sampled_from(
    [0, 1, 1, 2, 2, 3, 3, -1, -2, True, np.int32(2), np.uint8(3), 2.0, 2**63]
)
_SMALL = st.sampled_from([0, 1, 2, 3])
_ROWS = st.lists(_SMALL, max_size=3) | st.lists(_NUMBERS, max_size=3)
_SIZES = _NUMBERS | _ROWS | _ROWS.map(tuple)
_DTYPES = st.sampled_from(["?", "i1", "u2", ">i4", "f2", np.float32, np.dtype("c8"), int, "S2"])
_VALUES = st.sampled_from(
    [0, 7, -1, 300, True, 1.5, -0.0, 1e300, np.nan, 2**63, 2**70, 1j, np.float32(2.5), np.int8(-3)]
)
_ARRAYS = st.builds(np.resize, _DTYPES.map(np.arange(1, 8).astype), st.lists(_SMALL, max_size=3))
_COUNTS = st.builds(np.array, st.lists(_SMALL, max_size=3), st.sampled_from(["i8", "u1", "u8"]))
_WIDTHS = _SIZES | st.lists(st.tuples(_NUMBERS, _NUMBERS) | _ROWS, max_size=3)
# For each shortcut: the arguments that it needs, and those that it may be given.
ARGUMENTS = {
    "full": ([_SIZES, _VALUES], {"dtype": _DTYPES | st.none()}),
    "full_like": ([_ARRAYS, _VALUES], {"dtype": _DTYPES | st.none()}),
    **dict.fromkeys(["zeros", "ones"], ([_SIZES], {"dtype": _DTYPES | st.none()})),
    **dict.fromkeys(["zeros_like", "ones_like"], ([_ARRAYS], {"dtype": _DTYPES | st.none()})),
    "fill": ([_ARRAYS, _VALUES], {}),
    "copy": ([_ARRAYS], {"out": _ARRAYS}),
    **dict.fromkeys(["expand", "tile"], ([_ARRAYS, _SIZES], {})),
    "repeat": ([_ARRAYS, _SIZES | _COUNTS], {"axis": _SIZES | st.none()}),
    "pad": (
        [_ARRAYS, _WIDTHS],
        {"mode": st.sampled_from(MODES), "value": _VALUES, "constant_values": _VALUES},
    ),
}


def outcome(function, arguments, options):
    """The result or the error's type, and the types of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
            found = result.shape, result.dtype, result.tobytes()
        except (TypeError, ValueError, OverflowError, IndexError) as error:
            found = type(error)
    return found, {warning.category for warning in caught}


# Those of tilefill.numpy are held to NumPy itself, in test_as_numpy.py.
@pytest.mark.parametrize("name", [name for name in shortcuts if "." not in name])
def test_a_shortcut_agrees_with_the_python_rules_on_good_and_bad_arguments(name):
    function, (needed, optional) = getattr(tilefill, name), ARGUMENTS[name]

    def check(draw):
        arguments = draw(st.tuples(*needed))
        options = draw(st.fixed_dictionaries({}, optional=optional))
        with tilefill.use_backend("numpy"):
            expected = outcome(function.__wrapped__, *copy.deepcopy((arguments, options)))
        assert outcome(function, arguments, options) == expected

    for_all(300, check)
