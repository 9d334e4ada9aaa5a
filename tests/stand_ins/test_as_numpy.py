"""tilefill.numpy does what NumPy does, and does the ordinary calls itself."""

import inspect
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from support.properties import for_all

import tilefill
import tilefill.numpy as ours

NUMPYS_TESTS = [
    "lib/tests/test_arraypad.py",
    "lib/tests/test_shape_base.py::TestTile",
    "_core/tests/test_multiarray.py::TestRepeat",
    "_core/tests/test_numeric.py::TestCreationFuncs",
    "_core/tests/test_numeric.py::TestLikeFuncs",
]


def test_numpys_own_tests(tmp_path):
    tests = [str(Path(np.__file__).parent / name) for name in NUMPYS_TESTS]
    options = ["-q", "-p", "support.numpy_swapped", "-p", "no:cacheprovider", "--noconftest"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-c", os.devnull, *tests],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 500


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    if name == "zeros" and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        pytest.skip("this NumPy gives no signature for zeros")
    assert parameters(ours) == parameters(np)


def outcome(function, arguments, options):
    """All that a caller can tell of a call."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*arguments, **options)
        except Exception as error:
            return type(error), str(error)
    strides = [stride for stride, n in zip(result.strides, result.shape, strict=True) if n > 1]
    values = repr(result.tolist()) if result.dtype.hasobject else result.tobytes()
    layout = (strides, result.flags.writeable) if result.size else None
    kinds = {each.category for each in caught} if result.size else None
    return type(result), result.dtype, result.shape, layout, values, kinds


DTYPES = ["?", "u1", "i2", ">i4", "i8", "u8", "f2", "f4", "f8", "c8", "U3", "S2", "M8[s]", "O"]
DTYPES += ["i1,f4", ml_dtypes.bfloat16, np.dtypes.StringDType()]
VALUES = [0, 1, -1, 300, 2**60 + 2**36 + 1, 2**63, 2**70, True, 2.75, -0.0, 300.0, 1e300, np.nan]
VALUES += [1j, "12", "long", None, np.int64(300), np.float32(1.5), np.uint8(7), np.array(-1)]
VALUES += [(1, 2), [1.5, 300], (2**60 + 7, 0.5), [[1], [2]], [[1, 2]], np.arange(3), [1, [2]], []]
SIZES = [0, 1, 2, 2, 3, 3, -1, 2.0, True, np.int32(2), np.uint64(2), np.array(2), "2", None]
ORDERS = ["C", "F", "K", "A", "f", None, "X"]


@st.composite
def inputs(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 2, 3, 3, 4, 4]), max_size=3))
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(draw(st.sampled_from(DTYPES)))
    views = [
        lambda: x,
        lambda: x.T,
        lambda: x.transpose(draw(st.permutations(range(x.ndim)))),
        lambda: np.flip(x)[...] if x.ndim else x,
        lambda: np.broadcast_to(x, (2, *shape)),
        lambda: x.T[::2] if x.ndim else x,
        lambda: x.view(type("Subclass", (np.ndarray,), {})),
        x.tolist,
    ]
    return draw(st.sampled_from(views))()


def numbers(depth):
    usual = st.integers(0, 4)
    one = usual | usual | usual | st.sampled_from(SIZES)
    if not depth:
        return one
    rows = st.lists(numbers(depth - 1), max_size=3)
    unsigned = st.lists(usual, max_size=3).map(np.uint64)
    return one | rows | rows.map(tuple) | st.lists(usual, max_size=3).map(np.int16) | unsigned


def arguments_for(name, draw):
    def some(**options):
        return draw(st.fixed_dictionaries({}, optional=options))

    value, x = st.sampled_from(VALUES), draw(inputs())
    if name == "tile":
        return (x, draw(numbers(1))), {}
    if name == "repeat":
        return (x, draw(numbers(1))), some(axis=st.sampled_from([None, 0, 1, -1, 3, (0,), True]))
    if name == "pad":
        mode = draw(st.sampled_from(["constant"] * 4 + [*ours._COPYING_MODES, "mean", "circular"]))
        options = some(reflect_type=st.sampled_from(["even", "odd"])) if mode != "constant" else {}
        pairs = st.lists(st.tuples(numbers(0), numbers(0)), max_size=3).map(tuple)
        widths = draw(st.integers(0, 5) | pairs | numbers(2))
        return (x, widths, mode), options or some(constant_values=value)
    fill = [draw(value)] if name.startswith("full") else []
    dtype = st.sampled_from([*DTYPES, None, str, "2i4", "nothing"])
    options = some(dtype=dtype, order=st.sampled_from(ORDERS), device=st.sampled_from(["cpu", "x"]))
    if name.endswith("like"):
        return (x, *fill), options | some(shape=numbers(1), subok=st.booleans())
    return (draw(numbers(1)), *fill), options


@pytest.mark.parametrize("name", ours.__all__)
def test_any_call_has_numpys_outcome(name, monkeypatch):
    monkeypatch.setattr(ours, "_FEW", 2)

    def holds(draw):
        call = arguments_for(name, draw)
        assert outcome(getattr(ours, name), *call) == outcome(getattr(np, name), *call)

    for_all(1000 if name in ("pad", "full", "full_like") else 400, holds)


IMAGE = np.arange(200 * 300 * 3, dtype=np.uint8).reshape(200, 300, 3)


@pytest.mark.parametrize("x", [IMAGE, np.asfortranarray(IMAGE), IMAGE.transpose(2, 0, 1)[::-1]])
@pytest.mark.parametrize(
    "call",
    [
        lambda np_, x: np_.full(x.shape, 7),
        lambda np_, x: np_.full(x.shape, np.arange(x.shape[-1]), "f4", "F"),
        lambda np_, x: np_.full(list(x.shape), "text"),
        lambda np_, x: np_.zeros(x.shape, order="F"),
        lambda np_, x: np_.ones(np.array(x.shape, np.uint16)),
        lambda np_, x: np_.repeat(np.float32(1), np.uint16(5000)),
        lambda np_, x: np_.ones(x.shape, np.int16, device="cpu"),
        lambda np_, x: np_.full_like(x, 2.5),
        lambda np_, x: np_.zeros_like(x, "f2"),
        lambda np_, x: np_.ones_like(x, order="A"),
        lambda np_, x: np_.tile(x, (2, 1)),
        lambda np_, x: np_.tile([1, 2], x.shape),
        lambda np_, x: np_.repeat(x, 2),
        lambda np_, x: np_.repeat(x, np.arange(x.shape[1]) % 3, axis=1),
        lambda np_, x: np_.pad(x, 2),
        lambda np_, x: np_.pad(x, [(1, 2), (3, 4), (0, 0)], constant_values=((5, 6),)),
        lambda np_, x: np_.pad(x, (1, 2), "reflect", reflect_type="even"),
        lambda np_, x: np_.pad(x, np.array([3]), mode="wrap"),
    ],
)
def test_ordinary_calls_run_on_our_kernels(call, x, monkeypatch):
    def only_for_a_value(function):
        return lambda *given, **options: small(function(*given, **options))

    def small(result):
        assert result.size <= 300, "NumPy did the work"
        return result

    expected = call(np, x)
    monkeypatch.setattr(ours, "_numpy", {k: only_for_a_value(f) for k, f in ours._numpy.items()})
    result = call(ours, x)
    assert (result.dtype, result.strides) == (expected.dtype, expected.strides)
    assert np.array_equal(result, expected) and result.flags.owndata


def test_what_a_chosen_back_end_cannot_do_goes_to_numpy(restored_registry):
    tilefill.kernels.register_backend("partial")
    with tilefill.use_backend("partial"):
        assert ours.tile(np.arange(2), 2).tolist() == [0, 1, 0, 1]


def test_in_numpys_place_on_the_numpy_back_end(monkeypatch):
    for name in ours.__all__:
        monkeypatch.setattr(np, name, getattr(ours, name))
    with tilefill.use_backend("numpy"):
        assert np.repeat(np.arange(2), [1, 2]).tolist() == [0, 1, 1]
        assert np.pad(np.tile(np.ones(5000), 2), 1, "edge").sum() == 10_002


def test_other_libraries_get_their_calls():
    class Own:
        def __array_function__(self, function, types, arguments, options):
            return function.__name__

    assert [ours.tile(Own(), 2), ours.pad(Own(), 1), ours.full_like(Own(), 1)] == [
        "tile",
        "pad",
        "full_like",
    ]
    assert ours.zeros(10**4, like=Own()) == "zeros"
    masked = ours.repeat(np.ma.masked_equal([1, 2], 2), 2)
    assert masked.mask.tolist() == [False, False, True, True]
