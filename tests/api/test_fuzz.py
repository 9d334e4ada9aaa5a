"""Wrong and extreme arguments give a clear error, or what NumPy gives."""

import warnings

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same
from support.effort import EFFORT
from support.properties import for_all, one_in

import tilefill
from tilefill import Quantization, QuantizedArray, kernels

Q = Quantization(0.5, 3)
NUMBERS = [
    0,
    1,
    2,
    3,
    -1,
    True,
    2.0,
    1.5,
    float("nan"),
    1j,
    2**55,
    2**63 - 1,
    2**63,
    -(2**63),
    2**70,
    np.int8(2),
    np.uint64(2**63),
]
SEQUENCES = [
    (),
    [],
    (2,),
    (0, 1),
    [1, 2],
    (2, 3),
    (2, -1),
    (2**62, 2**62),
    (0, 2**62),
    (1,) * 70,
    [[1, 2], [0, 1]],
    [[1], [2, 3]],
    [None],
    (None, 2),
    range(3),
    {0: 1},
    {1},
    np.ones((40, 40), int),
]
OTHERS = [
    None,
    "",
    "reflect",
    "left",
    b"a",
    object(),
    ...,
    int,
    "u1",
    "U",
    "V0",
    "M8[ns]",
    np.dtypes.Int8DType,
    np.datetime64("9999"),
    np.dtype("c8"),
    [("a", "i2")],
    Q,
]
ARRAYS = [
    np.arange(6).reshape(2, 3),
    np.arange(6.0)[::-2],
    np.array(2),
    np.array([1, 2], "i4"),
    np.zeros((0, 3), "u1"),
    np.array(["a", "bc"]),
    np.array([None, 1]),
    np.array(["a"], np.dtypes.StringDType()),
    np.zeros(2, [("a", "i2"), ("b", "O")]),
    np.zeros(2, []),
    np.broadcast_to(1, (2, 2)),
    np.ma.ones(2),
    QuantizedArray(np.ones(2, "i1"), Q),
]
ANYTHING = NUMBERS + SEQUENCES + OTHERS + ARRAYS
SIZES = [0, 1, 2, (2,), (2, 3), [1, 2]]
FACTORS = [2, 0.5, (1, 2, 3), [[1], [2]]]
CONVERTING = {
    "dtype": [None, "f4", "u1", "c8", "U3"],
    "order": ["F", "K"],
    "out": ARRAYS,
    "scale": FACTORS,
    "mean": FACTORS,
    "std": FACTORS,
}
PLACING = {
    "value": NUMBERS,
    "axis": [0, -1, (0, 1)],
    "side": ["left", "center"],
    "multiple_of": SIZES,
    "shape": SIZES,
    "truncate": [True, "center"],
    **CONVERTING,
}
CREATION = {
    "order": ["F"],
    "dtype": [None, "u1"],
    "like": ARRAYS,
    "device": [None],
    "quantization": [None, Q],
}

# Plausible arguments, so that a call gets past its first check; any may be swapped for anything.
SIGNATURES = {
    "full": ([SIZES, NUMBERS], CREATION),
    "zeros": ([SIZES], CREATION),
    "ones": ([SIZES], CREATION),
    "full_like": ([ARRAYS, NUMBERS], {"dtype": OTHERS}),
    "zeros_like": ([ARRAYS], {"dtype": OTHERS}),
    "ones_like": ([ARRAYS], {"dtype": OTHERS}),
    "fill": ([ARRAYS, NUMBERS], {}),
    "tile": ([ARRAYS, SIZES], {"out": ARRAYS}),
    "expand": ([ARRAYS, SIZES], {"out": ARRAYS}),
    "repeat": ([ARRAYS, SIZES], {"axis": [0, -1, (0, 1)], "out": ARRAYS}),
    "pad": (
        [ARRAYS, SIZES],
        {"mode": ["edge", "wrap"], "constant_values": SIZES, "value": NUMBERS, **CONVERTING},
    ),
    "copy": ([ARRAYS], CONVERTING),
    "pad_to": ([ARRAYS], {"mode": ["edge", "wrap"], **PLACING}),
    "pad_batch": (
        [[[a, b] for a in ANYTHING for b in (a, [1])]],
        {**PLACING, "dtype": OTHERS, "at": SIZES, "return_mask": [True], "mask_dtype": OTHERS},
    ),
    "pack": ([[[a, b] for a in ANYTHING for b in (a, [1])]], {"dtype": OTHERS}),
    "unpad": ([[*ARRAYS, [[1, 2]]], [*ARRAYS, [[1, 0]]]], {}),
    "Ragged": ([ARRAYS, SEQUENCES], {}),
    "Quantization": ([NUMBERS, NUMBERS], {}),
    "QuantizedArray": ([ARRAYS, [Q]], {}),
}
ORACLES = {
    "tile": np.tile,
    "expand": np.broadcast_to,
    "repeat": np.repeat,
    "pad": np.pad,
    "zeros": np.zeros,
}
ERRORS = (ValueError, TypeError, OverflowError, MemoryError)


@st.composite
def arguments(draw, plausible):
    value = draw(st.sampled_from(ANYTHING if draw(one_in(4)) else plausible))
    return value.copy() if type(value) is np.ndarray and value.base is None else value


def assert_named(error, name):
    assert name in "".join([str(error), *getattr(error, "__notes__", [])])


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("name", SIGNATURES)
def test_array_functions(name):
    positional, keywords = SIGNATURES[name]
    successes = []

    def check(draw):
        given = draw(st.tuples(*map(arguments, positional)))
        options = {
            key: draw(arguments(plausible), key)
            for key, plausible in keywords.items()
            if draw(one_in(4))
        }
        try:
            result = getattr(tilefill, name)(*given, **options)
        except ERRORS as error:
            return assert_named(error, name)
        successes.append(name)
        is_comparable = name in ORACLES and not options.keys() - {"axis", "mode"}
        if is_comparable and type(result) is np.ndarray and result.nbytes:
            try:
                expected = ORACLES[name](*given, **options)
            except ERRORS:  # we accept some calls that NumPy does not
                return None
            assert_same(result, expected)

    for_all(1500, check)
    assert len(successes) > 5 * EFFORT


@pytest.mark.parametrize("entry", ANYTHING, ids=range(len(ANYTHING)))
def test_anything_as_an_index_or_in_a_sample(entry):
    ragged, collate = tilefill.Ragged(np.arange(6), [0, 1, 4, 6]), tilefill.Collate({"ids": 0})
    try:
        chosen = ragged[entry]
    except (IndexError, *ERRORS) as error:
        assert_named(error, "Ragged")
    else:
        lengths = chosen.lengths if isinstance(chosen, tilefill.Ragged) else len(chosen)
        assert_same(np.asarray(lengths), ragged.lengths[np.asarray(entry).tolist()])
    other = collate([{"ids": [1], "other": entry}] * 2)["other"]
    assert other[1] is entry if type(other) is list else other.shape[0] == 2
    for samples in (entry, {"ids": entry}, {"ids": [[1]] * 2, "other": entry}):
        try:
            assert "ids" in collate(samples)
        except ERRORS as error:
            assert_named(error, "Collate")


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("Fill", {"dims": SIZES, "value": NUMBERS}, {"output_quantization": [None]}),
        ("Fill", {}, {"shape": SIZES, "value": NUMBERS, "dtype": OTHERS}),
        ("ZerosLike", {"input": ARRAYS}, {}),
        ("OnesLike", {"input": ARRAYS}, {}),
        ("Tile", {"input": ARRAYS, "multiples": SIZES}, {}),
        ("BroadcastTo", {"input": ARRAYS, "shape": SIZES}, {}),
        ("Pad", {"input": ARRAYS, "paddings": [[[1, 2]]], "constant_value": NUMBERS}, {}),
        ("MirrorPad", {"input": ARRAYS, "paddings": [[[1, 0]]]}, {"mode": ["reflect"]}),
        ("Repeat", {"input": ARRAYS, "repeats": SIZES}, {"axis": [None, 0]}),
    ],
)
def test_kernels(name, inputs, attrs):
    successes = []

    def check(draw):
        given, options = (
            {key: draw(arguments(plausible), key) for key, plausible in group.items()}
            for group in (inputs, attrs)
        )
        backend = draw(st.sampled_from([None, "numpy"]) | arguments([None]), "backend")
        try:
            kernel = kernels.configure(name, given, options, backend)
            whole = kernel.run() if kernel.output.nbytes < 2**50 else None
        except ERRORS as error:
            return assert_named(error, name)
        if whole is None:
            with pytest.raises(MemoryError):
                kernel.run()
            return None

        # What was configured runs, in any number of pieces and with its inputs given again.
        successes.append(name)
        assert whole.shape == kernel.output.shape
        if not isinstance(given.get("constant_value"), (np.ndarray, np.generic, QuantizedArray)):
            given.pop("constant_value", None)  # a Python value is fixed by configure
        out = tilefill.ones_like(whole) if name != "OnesLike" else tilefill.zeros_like(whole)
        for window in kernel.window.split(draw(st.integers(1, 3), "pieces")):
            assert kernel.run(out, window, **given) is out
        assert_same(stored(out), stored(whole))

        wrong = {key: draw(arguments([value]), key) for key, value in given.items()}
        try:
            kernel.run(draw(arguments([out])), draw(arguments([kernel.window])), **wrong)
        except ERRORS as error:
            assert_named(error, name)

    for_all(600, check)
    assert len(successes) > 5 * EFFORT


def stored(tensor):
    return tensor.data if isinstance(tensor, QuantizedArray) else tensor
