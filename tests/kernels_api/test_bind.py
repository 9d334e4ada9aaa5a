"""Bound kernels, runs that have been made before, and a runtime's own tensors."""

import array
import gc
import weakref

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import arrays, assert_same, dtypes, shapes
from support.properties import for_all

import tilefill
from tilefill import Quantization, QuantizedArray, kernels
from tilefill.kernels import TensorSpec, Window

X = np.arange(6, dtype=np.int16).reshape(2, 3)
TILED = np.tile(X, (2, 2))
QUANTIZATION = Quantization(0.5, 3)


def tile_kernel(x=X, backend=None):
    return kernels.configure("Tile", {"input": x, "multiples": np.array([2, 2])}, None, backend)


def a_case(draw, x):
    """A kernel's name, other inputs and attrs, and what NumPy gives."""
    small = np.array([draw(st.integers(0, 3)) for _ in range(2 * x.ndim)], np.int64)
    widths, counts = small.reshape(-1, 2), np.arange(x.size) % 3
    cases = [
        ("Tile", {"multiples": small[::2]}, {}, np.tile(x, small[::2])),
        ("BroadcastTo", {"shape": [2, *x.shape]}, {}, np.stack([x, x], dtype=x.dtype)),
        ("ZerosLike", {}, {}, np.zeros_like(x)),
        ("Repeat", {"repeats": counts}, {}, x.repeat(counts)),
        ("Repeat", {"repeats": 2}, {"axis": -1}, x.repeat(2, -1)),
    ]
    if x.ndim and min(x.shape) > 3:
        cases += [
            ("MirrorPad", {"paddings": widths}, {"mode": "reflect"}, np.pad(x, widths, "reflect"))
        ]
    if x.size:
        value = x[(*[0] * x.ndim, ...)].copy()
        padded = np.broadcast_to(value, np.add(x.shape, widths.sum(1)).astype(int)).copy()
        padded[(*[slice(w, w + n) for w, n in zip(widths[:, 0], x.shape, strict=True)], ...)] = x
        cases += [("Pad", {"paddings": widths, "constant_value": value}, {}, padded)]
    return draw(st.sampled_from(cases))


def a_window(draw, shape):
    ends = [sorted(draw(st.integers(0, size)) for _ in range(2)) for size in shape]
    return Window((*pair, draw(st.sampled_from([1, 1, 2, 3]))) for pair in ends)


def test_bound_and_repeated_runs_equal_numpy(engine):
    def check(draw):
        dtype = draw(dtypes(engine))
        x = draw(arrays(engine, draw(shapes(dtype, most_bytes=2000)), dtype), label="x")
        name, inputs, attrs, expected = a_case(draw, x.expected)
        kernel = kernels.configure(name, {"input": x.array, **inputs}, attrs)
        for _ in range(2):
            out = draw(arrays(engine, expected.shape, dtype), label="out")
            window = a_window(draw, expected.shape) if draw(st.booleans()) else None
            part = (*(window or kernel.window).slices, ...)
            step = kernel.bind(out.array, window) if draw(st.booleans()) else None
            for _ in range(3):  # with a new program, and with one that was kept
                tilefill.fill(out.array, np.zeros((), dtype))
                assert (step() if step else kernel.run(out.array, window)) is out.array
                out.expected[...] = np.zeros((), dtype)
                out.expected[part] = np.asarray(expected, dtype)[part]
                out.check()

    for_all(engine.examples // 2, check)


def test_more_windows_than_a_kernel_keeps_programs_for():
    kernel = kernels.configure("Repeat", {"input": np.arange(100), "repeats": 2})
    for _ in range(2):
        out = np.zeros(200, np.int64)
        for window in kernel.window.split(150):
            kernel.run(out, window)
        assert_same(out, np.arange(100).repeat(2))


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, np.ndarray.tolist])
def test_each_call_reads_what_the_inputs_hold_then(kind):
    x = kind(X.astype(np.int64))
    step = kernels.configure("Repeat", {"input": x, "repeats": 1}).bind(np.empty(6, np.int64))
    assert step().tolist() == [0, 1, 2, 3, 4, 5]
    x[1][0] = 9
    assert step().tolist() == [0, 1, 2, 9, 4, 5]


def test_an_input_may_overlap_out():
    out = np.arange(24, dtype=np.int16).reshape(4, 6)
    step = tile_kernel().bind(out, input=out[1:3, 1:4])
    for _ in range(2):
        expected = np.tile(out[1:3, 1:4], (2, 2))
        assert_same(step(), expected)


def test_it_keeps_its_tensors_alive_and_no_longer():
    x, out = np.ones(2, np.uint8), np.zeros(4, np.uint8)
    step = kernels.configure("Tile", {"input": x, "multiples": [2]}).bind(out)
    alive = [weakref.ref(x), weakref.ref(out)]
    del x, out
    gc.collect()
    assert list(step()) == [1] * 4
    del step
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("key", ["input", "out"])
@pytest.mark.parametrize("size", [0, 1 << 20])
@pytest.mark.parametrize("is_view", [False, True])
def test_a_resized_array_raises(backend, key, size, is_view):
    owners = {"input": X.copy(), "out": TILED.copy()}
    x, out = (owner[...] if is_view else owner for owner in owners.values())
    step = tile_kernel(x, backend).bind(out)
    owners[key].resize(size, refcheck=False)
    with pytest.raises(ValueError, match=f"^Tile: {key} was resized"):
        step()


@pytest.mark.usefixtures("restored_registry")
def test_a_replacement_reaches_bound_and_warmed_kernels():
    kernel, out = tile_kernel(), TILED.copy()
    step = kernel.bind(out)
    for _ in range(3):
        assert_same(kernel.run(out), step())
    kernels.register("Tile", "cpu", lambda call: call.out.fill(7))
    assert step().min() == kernel.run(TILED.copy()).min() == 7
    kernels.unregister("Tile", "cpu")
    with pytest.raises(ValueError, match=r"^Tile: .*no kernel"):
        step()


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize("method", ["run", "bind"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": TILED.T.copy()}, "out has shape"),
        ({"out": TILED.astype("u2")}, "out holds uint16"),
        ({"out": read_only(TILED.copy())}, "read-only"),
        ({"out": np.lib.stride_tricks.as_strided(TILED.copy(), strides=(0, 2))}, "overlaps itself"),
        ({"out": QuantizedArray(TILED.copy(), QUANTIZATION)}, "Quantization"),
        ({"out": TILED.tolist()}, "cannot write into a list"),
        ({"window": Window([(0, 5), (0, 6)])}, "leaves the output"),
        ({"window": Window([(0, 4)])}, "1 axes"),
        ({"input": X.T}, "configure again"),
        ({"input": X[None]}, "configure again"),
        ({"input": X.astype("f2")}, "configure again"),
        ({"input": TensorSpec(X.shape, X.dtype)}, "TensorSpec"),
        ({"multiples": np.array([2, 3])}, "multiples differs"),
        ({"inptu": X}, "no input 'inptu'"),
    ],
)
def test_a_warmed_kernel_refuses_as_a_new_one_does(method, arguments, message):
    kernel, out = tile_kernel(), np.zeros_like(TILED)
    for _ in range(3):
        kernel.run(TILED.copy(), input=X, multiples=np.array([2, 2]))
    with pytest.raises((ValueError, TypeError), match=f"^Tile: .*{message}"):
        getattr(kernel, method)(**{"out": out, **arguments})
    assert not out.any()


def test_a_warmed_kernel_compares_quantization():
    kernel = tile_kernel(QuantizedArray(X, QUANTIZATION))
    out = QuantizedArray(np.zeros_like(TILED), Quantization(0.5, 3))
    for _ in range(3):
        assert_same(kernel.run(out).data, TILED)
        assert kernel.run().quantization == QUANTIZATION
    for other in (TILED.copy(), QuantizedArray(TILED.copy(), Quantization(0.5, 4))):
        with pytest.raises(TypeError, match="out holds"):
            kernel.run(other)


class Exported:
    """A runtime's tensor, with DLPack and nothing else."""

    def __init__(self, memory):
        self.memory = memory

    def __dlpack__(self, **options):
        return self.memory.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.memory.__dlpack_device__()


class ExportedAsBeforeVersion1(Exported):
    def __dlpack__(self, stream=None):
        return self.memory.__dlpack__()


@pytest.mark.parametrize("own", [Exported, ExportedAsBeforeVersion1, memoryview])
def test_own_tensors_are_inputs_and_outs(own):
    x, memory = X.copy(), np.zeros((4, 12), np.int16)[:, ::2]
    out = own(memory)
    kernel = kernels.configure("Tile", {"input": own(x), "multiples": own(np.array([2, 2]))})
    for step in [
        *[lambda: kernel.run(out)] * 3,
        lambda: kernel.run(out, kernel.window, input=own(x)),
        kernel.bind(out),
        lambda: tilefill.tile(own(x), (2, 2), out=out),
        lambda: tilefill.pad(own(x), ((0, 2), (0, 3)), "wrap", out=out),
        lambda: tilefill.copy(np.tile(x, (2, 2)).astype("i4"), "i2", out=out),
        lambda: tilefill.pad_batch(list(np.tile(x, (2, 2))), out=out),
        lambda: tilefill.fill(out, np.tile(x, (2, 2))),
    ]:
        x[...] += 1
        assert step() is out
        assert_same(memory, np.tile(x, (2, 2)))
    assert_same(kernel.run(), np.tile(x, (2, 2)))


def test_memory_that_is_not_lent_for_writing_is_refused():
    class Copied:
        def __array__(self, dtype=None, copy=None):
            return TILED.copy()

    kernel = tile_kernel()
    for own in (Exported, memoryview):
        kernel.run(own(TILED.copy()))
        with pytest.raises(ValueError, match="read-only"):
            kernel.run(own(read_only(TILED.copy())))
    with pytest.raises(TypeError, match="cannot write into a Copied"):
        kernel.run(Copied())


def test_a_bound_kernel_follows_memory_that_is_only_lent():
    x, out = Exported(X.copy()), Exported(TILED.copy())
    step = tile_kernel(x).bind(out)
    x.memory, out.memory = X + 1, np.zeros_like(TILED)
    assert_same(step().memory, TILED + 1)
    buffer = array.array("f", [0, 0])
    step = kernels.configure("Fill", {}, {"shape": [2], "value": 1}).bind(buffer)
    assert list(step()) == [1, 1]
    buffer.extend([0] * 100)
    with pytest.raises(ValueError, match=r"^Fill: out has shape"):
        step()


def test_the_values_of_onnxruntime():
    value = pytest.importorskip("onnxruntime").OrtValue
    x, out = value.ortvalue_from_numpy(X), value.ortvalue_from_shape_and_type([4, 6], np.int16)
    assert_same(tile_kernel(x).run(out).numpy(), TILED)
