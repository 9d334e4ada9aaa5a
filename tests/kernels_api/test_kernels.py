"""Configure then run, and windows."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import assert_same

from tilefill import Quantization, QuantizedArray, kernels
from tilefill.kernels import TensorSpec, Window

X = np.arange(6, dtype=np.int16).reshape(2, 3)


def tile_kernel(x=X):
    return kernels.configure("Tile", {"input": x, "multiples": np.array([2, 2])})


def test_configure_allocates_nothing():
    kernel = kernels.configure("Fill", {"dims": np.array([2**30, 2**28]), "value": np.int16(1)})
    assert kernel.output == TensorSpec((2**30, 2**28), np.int16)
    assert kernel.output.nbytes == 2**59
    assert list(kernel.window) == [(0, 2**30, 1), (0, 2**28, 1)]


def test_runs_again_on_new_tensors_of_any_layout():
    kernel, out = tile_kernel(), np.empty((4, 6), np.int16)
    for x in (X, X + 1, np.asfortranarray(X), X[::-1], X) * 2:
        assert_same(kernel.run(input=x), np.tile(x, (2, 2)))
        for target in (out, out, out[::-1]):
            assert_same(kernel.run(target, input=x), np.tile(x, (2, 2)))


def test_sees_new_values_in_configured_tensors_but_keeps_its_sizes():
    value, dims = np.array(1.0), np.array([2])
    kernel = kernels.configure("Fill", {"dims": dims, "value": value})
    assert [kernel.run().tolist() for _ in range(2)] == [[1, 1]] * 2
    value[...], dims[...] = 2, 9
    assert kernel.run().tolist() == [2, 2]


def test_a_repeated_run_still_notices_overlap_and_read_only():
    kernel, out = tile_kernel(), np.arange(24, dtype=np.int16).reshape(4, 6)
    kernel.run(out.copy(), input=out.copy()[1:3, 1:4])
    expected = np.tile(out[1:3, 1:4], (2, 2))
    assert_same(kernel.run(out, input=out[1:3, 1:4]), expected)
    for backend in ("cpu", "numpy"):
        kernel = kernels.configure("ZerosLike", {"input": out}, backend=backend)
        frozen = kernel.run(out.copy())
        frozen.flags.writeable = False
        with pytest.raises(ValueError, match="read-only"):
            kernel.run(frozen)


def test_a_spec_stands_in_for_a_tensor():
    kernel = tile_kernel(TensorSpec((2, 3), np.int16))
    assert_same(kernel.run(input=X), np.tile(X, (2, 2)))
    with pytest.raises(ValueError, match=r"run\(input="):
        kernel.run()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": X.T}, "configured for int16 of shape"),
        ({"input": X.astype("u2")}, "uint16"),
        ({"input": QuantizedArray(X, Quantization(1, 0))}, "Quantization"),
        ({"multiples": np.array([1, 4])}, "multiples differs"),
        ({"x": X}, "no input 'x'"),
        ({"window": Window([(0, 5), (0, 6)])}, "leaves the output"),
        ({"window": Window([(0, 4)])}, "1 axes"),
    ],
)
def test_run_refuses_what_does_not_match(arguments, message):
    kernel = tile_kernel()
    out = kernel.run(kernel.run())
    out[...] = 77
    with pytest.raises((ValueError, TypeError), match=f"^Tile: .*{message}"):
        kernel.run(out, **arguments)
    assert (out == 77).all()


def test_fill_leaves_the_padding_between_rows():
    padded = np.full((6, 8), 7, np.int8)
    quantization = Quantization(0.25, 1)
    kernel = kernels.configure(
        "Fill",
        {},
        {"shape": (4, 5), "value": 5, "dtype": "int8", "output_quantization": quantization},
    )
    kernel.run(QuantizedArray(padded[1:5, 2:7], quantization))
    assert_same(padded, np.pad(np.full((4, 5), 21, np.int8), ((1, 1), (2, 1)), constant_values=7))


def test_variants():
    payload = [1, 2]
    value = np.empty((), object)
    value[()] = payload
    filled = kernels.run("Fill", {"dims": [2], "value": value})
    assert filled[0] is filled[1] is payload
    assert kernels.run("ZerosLike", {"input": filled}).tolist() == [0, 0]


@pytest.mark.parametrize("text", ["a\0", "\0", "a\0b"])
def test_strings_keep_the_nuls_that_end_them(text):
    assert kernels.run("Fill", {"dims": [2], "value": text}).tolist() == [text] * 2
    tiled = kernels.run("Tile", {"input": [text, text[:1]], "multiples": [2]})
    assert tiled.tolist() == [text, text[:1]] * 2
    padded = kernels.run("Pad", {"input": tiled, "paddings": [[1, 0]], "constant_value": text})
    assert padded[0] == text


def test_a_run_takes_any_python_string_for_a_string_tensor():
    kernel = kernels.configure("Fill", {"dims": [1], "value": "a\0"})
    assert [kernel.run(value=text)[0] for text in ("b", "long\0")] == ["b", "long\0"]


def test_pad_defaults_to_the_zero_point():
    x = QuantizedArray(np.array([5], np.uint8), Quantization(1, 128))
    assert kernels.run("Pad", {"input": x, "paddings": [[1, 0]]}).data.tolist() == [128, 5]


def test_windows_run_from_the_callers_threads():
    x = np.random.default_rng(0).integers(0, 256, (301, 1003), np.uint8)
    kernel = tile_kernel(x)
    for axis in (0, 1):
        out = np.zeros(kernel.output.shape, np.uint8)
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    lambda window, out=out: kernel.run(out, window), kernel.window.split(13, axis)
                )
            )
        assert_same(out, np.tile(x, (2, 2)))


def test_split():
    assert [piece.shape for piece in Window([(0, 10)]).split(4)] == [(3,), (3,), (2,), (2,)]
    assert [piece[0] for piece in Window([(1, 11, 2)]).split(2)] == [(1, 7, 2), (7, 11, 2)]
    assert [piece.shape for piece in Window([(0, 1), (0, 8)]).split(2)] == [(1, 4), (1, 4)]
    assert [piece.shape for piece in Window([(0, 1)]).split(2)] == [(1,), (0,)]


@pytest.mark.parametrize("bounds", [(3, 2, 1), (-1, 2, 1), (0, 2, 0), (0,)])
def test_invalid_windows(bounds):
    with pytest.raises(ValueError, match="axis 0"):
        Window([bounds])


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("Fill", {"dims": [], "value": 1.5}, {}),
        ("Fill", {}, {"shape": (), "value": 1.5}),
        ("BroadcastTo", {"input": 1.5, "shape": ()}, {}),
        ("Repeat", {"input": np.ones((2, 0)), "repeats": []}, {"axis": 1}),
        ("Pad", {"input": np.ones(()), "paddings": []}, {}),
        ("Pad", {"input": np.ones(2, ">i4"), "paddings": [[1, 0]], "constant_value": 7}, {}),
    ],
)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda k: pickle.loads(pickle.dumps(k))]
)
def test_copies_of_a_kernel_are_like_it(name, inputs, attrs, clone):
    kernel = kernels.configure(name, inputs, attrs)
    kernel.label = "the caller's own"
    twice = clone(clone(kernel))
    assert twice.run().tolist() == kernel.run().tolist()
    assert twice.label == kernel.label


def test_a_copy_keeps_the_sizes_that_were_configured():
    sizes = [2]
    made = [
        kernels.configure("Fill", {"dims": sizes, "value": 1}),
        kernels.configure("Fill", {}, {"shape": sizes, "value": 1}),
    ]
    sizes[0] = 3
    assert [copy.copy(kernel).run().tolist() for kernel in made] == [[1, 1], [1, 1]]
