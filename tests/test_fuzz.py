"""Wrong and extreme arguments give a clear error, or what NumPy gives."""

import contextlib
import random
import warnings

import numpy as np
import pytest
from support.arrays import assert_same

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
CREATION = {"dtype": [None, "u1"], "like": ARRAYS, "device": [None], "quantization": [None, Q]}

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
        {"mode": ["edge", "wrap"], "constant_values": SIZES, "value": NUMBERS, "out": ARRAYS},
    ),
    "pad_batch": (
        [[[a, b] for a in ANYTHING for b in (a, [1])]],
        {
            "value": NUMBERS,
            "dtype": OTHERS,
            "side": ["left"],
            "multiple_of": SIZES,
            "shape": SIZES,
            "truncate": [True],
            "return_mask": [True],
            "out": ARRAYS,
        },
    ),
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


def draw(rng, plausible):
    value = rng.choice(ANYTHING if rng.random() < 0.35 else plausible)
    return value.copy() if type(value) is np.ndarray and value.base is None else value


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("name", SIGNATURES)
def test_array_functions(name):
    rng, (positional, keywords), successes = random.Random(name), SIGNATURES[name], 0
    for _ in range(4000):
        arguments = [draw(rng, plausible) for plausible in positional]
        options = {
            key: draw(rng, plausible) for key, plausible in keywords.items() if rng.random() < 0.25
        }
        try:
            result = getattr(tilefill, name)(*arguments, **options)
        except ERRORS as error:
            assert name in "".join([str(error), *getattr(error, "__notes__", [])]), (
                arguments,
                options,
            )
            continue
        successes += 1
        if (
            name in ORACLES
            and type(result) is np.ndarray
            and result.nbytes
            and not options.keys() - {"axis", "mode"}
        ):
            with contextlib.suppress(*ERRORS):  # we accept some calls that NumPy does not
                assert_same(result, ORACLES[name](*arguments, **options))
    assert successes > 20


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
    rng, successes = random.Random(name), 0
    for _ in range(2000):
        drawn = [
            {key: draw(rng, plausible) for key, plausible in group.items()}
            for group in (inputs, attrs)
        ]
        with contextlib.suppress(*ERRORS):
            kernel = kernels.configure(name, *drawn, backend=draw(rng, [None, "numpy"]))
            result = kernel.run()
            assert result.shape == kernel.output.shape
            successes += 1
            pieces = kernel.window.split(rng.choice([-1, 1, 3, 1.5]), draw(rng, [None]))
            kernel.run(
                draw(rng, [result]),
                draw(rng, pieces),
                **{key: draw(rng, [v]) for key, v in drawn[0].items()},
            )
    assert successes > 20
