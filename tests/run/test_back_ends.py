"""What the author of a back end can do: leave kernels out, bring a device, follow the manual."""

import re
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from support import calls, conformance
from support.arrays import arrays, assert_same, dtypes, shapes
from support.engines import HOST, Engine
from support.properties import for_all

import tilefill
from tilefill import Quantization, QuantizedArray, kernels

pytestmark = pytest.mark.usefixtures("restored_registry")

PAGE = Path(__file__).parents[2] / "docs/writing-a-back-end.md"
X = np.arange(6, dtype=np.int16).reshape(2, 3)


@pytest.fixture
def manual(restored_registry):
    """The names that the manual's code defines."""
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)), names)
    return names


@pytest.fixture
def toy(manual):
    buffer = manual["Buffer"]
    return Engine("toy", lambda x: buffer(x.copy()), lambda x: x.memory)


@pytest.mark.parametrize("op", conformance.OPS)
def test_the_manuals_device_passes_the_conformance_vectors(toy, op):
    conformance.check_outputs(toy, op)


@pytest.mark.parametrize("make_call", calls.CALLS)
def test_the_manuals_kernel_equals_numpy(manual, make_call):
    def check(draw):
        dtype = draw(dtypes(Engine("toy")))
        x = draw(arrays(HOST, draw(shapes(dtype)), dtype, may_broadcast=True), label="x")
        call = draw(make_call(HOST, x.expected), label="call")
        assert_same(call(buffer(x.array)).memory, call.expected)
        out = draw(arrays(HOST, call.expected.shape, dtype), label="out")
        call(buffer(x.array), out=buffer(out.array))
        out.expected[...] = call.expected
        out.check()

    buffer = manual["Buffer"]
    for_all(40, check)


def test_a_device_has_windows_specs_and_the_other_functions(toy):
    x, spec = toy.put(X), kernels.TensorSpec(X.shape, X.dtype)
    kernel = kernels.configure("Repeat", {"input": spec, "repeats": [0, 1, 2] * 2}, backend="toy")
    out, expected = toy.put(np.zeros(6, X.dtype)), X.repeat([0, 1, 2] * 2)
    for window in kernel.window.split(4):
        kernel.bind(out, window, input=x)()
    assert_same(out.memory, expected)
    assert_same(kernel.run(input=x).memory, expected)
    filled = kernels.run("Fill", {}, {"shape": [2], "value": 3}, "toy")
    assert_same(filled.memory, np.full(2, 3, np.float32))
    assert_same(tilefill.full((2, 2), [1, 2], "u1", like=x).memory, np.uint8([[1, 2]] * 2))
    assert_same(tilefill.repeat(x, toy.put(np.array([2, 0])), 0).memory, X[[0, 0]])
    assert_same(tilefill.pad_to(x, (1, 4), truncate=True).memory, np.int16([[0, 1, 2, 0]]))
    assert_same(tilefill.tile(x, 1, out=x).memory, X)
    quantized = tilefill.pad(QuantizedArray(x, Quantization(1, 9)), 1)
    assert_same(quantized.data.memory, np.pad(X, 1, constant_values=9))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"side": "left", "value": 7},
        {"shape": (2, 2), "truncate": True},
        {"shape": (5, 1), "side": "center", "truncate": "left"},
        {"shape": 2, "at": [[-1, 1], [1, -1], [0, 0], [9, -9]]},
    ],
)
def test_the_manuals_device_pads_batches(toy, options):
    items, options = [X, X.T, X[:0], X[:1, :2]], {"axis": (0, 1), **options}
    expected = tilefill.pad_batch(items, return_mask=True, **options)
    results = tilefill.pad_batch(list(map(toy.put, items)), return_mask=True, **options)
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result.memory, wanted)
    out = toy.put(expected[0] * 0)
    assert_same(tilefill.pad_batch(items, out=out, **options).memory, expected[0])


def test_the_manuals_device_packs(toy):
    items = [X, X[:0], X[::-1]]
    assert_same(tilefill.pack(list(map(toy.put, items))).values.memory, np.concatenate(items))
    mask = np.array([[1, 0, 1], [0, 1, 1]])
    assert_same(tilefill.unpad(toy.put(X), mask).values.memory, X[mask != 0])


def test_what_a_device_cannot_do_raises(toy):
    x = toy.put(X)
    for call, message in [
        (lambda: tilefill.copy(x, np.float32), "make it on the host"),
        (lambda: tilefill.tile(x, 1, out=X.copy()), "move one of them"),
        (lambda: kernels.run("ZerosLike", {"input": X}, backend="toy"), "serves toy arrays"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_bound_kernel_notices_a_devices_array_move(toy):
    out = toy.put(X)
    step = kernels.configure("OnesLike", {"input": out}).bind(out)
    assert step().memory.all()
    out.memory = X.copy()
    with pytest.raises(ValueError, match="bind again"):
        step()


def test_register_device_refusals(manual):
    class Partial(kernels.DeviceAdapter):
        device_type = "partial"

    class Host(manual["BufferAdapter"]):
        device_type = "cpu"

    for adapter, message in [
        (object, "subclass"),
        (Partial, "lacks of, locate"),
        (Host, "new name"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            kernels.register_device(manual["Buffer"], adapter)
    with pytest.raises(ValueError, match="register_device first"):
        kernels.register_backend("npu", device="npu")


def sevens(call):
    call.out[...] = 7


def test_a_partial_back_end_passes_the_call_on_unless_it_is_named():
    kernels.register_backend("high", priority=30)
    kernels.register_backend("middle", priority=20)
    kernels.register("Tile", "middle", sevens)
    assert tilefill.tile(X, 1).min() == 7
    assert_same(tilefill.pad(X, 1), np.pad(X, 1))
    assert kernels.configure("Tile", {"input": X, "multiples": [1, 1]}).backend == "middle"
    assert kernels.configure("ZerosLike", {"input": X}).backend == "cpu"
    with pytest.raises(ValueError, match="'middle' has no kernel 'ZerosLike'"):
        kernels.run("ZerosLike", {"input": X}, backend="middle")
    with tilefill.use_backend("high"), pytest.raises(ValueError, match="no kernel 'Tile'"):
        tilefill.tile(X, 1)


def test_a_back_end_that_is_passed_over_is_not_started():
    started = []
    kernels.register_backend("idle", lambda: started.append(1), priority=30)
    assert_same(tilefill.copy(X), X)
    assert not started


def test_a_new_operation_is_found_on_a_lower_back_end_but_not_on_an_unranked_one():
    kernels.register("Seven", "by name", sevens)
    with pytest.raises(ValueError, match="no kernel 'Seven'"):
        kernels.run("Seven", {"x": X})
    kernels.register("Seven", "numpy", sevens)
    assert kernels.run("Seven", {"x": X}).min() == 7


def test_a_named_back_end_needs_no_kernel_for_our_own_copies():
    kernels.register("Tile", "only", kernels.get("Tile", "cpu").func)
    x = X.copy()
    with tilefill.use_backend("only"):
        assert_same(tilefill.tile(x[::-1], 1, out=x), X[::-1])


@pytest.mark.parametrize("call", [kernels.run, kernels.configure])
def test_infer_on_a_built_in_name_may_refuse_but_not_disagree(call):
    def infer(inputs, attrs):
        if inputs["input"].ndim > 2:
            raise ValueError("two axes at most")
        return kernels.TensorSpec(X.shape, X.dtype)

    kernels.register("ZerosLike", "cpu", kernels.get("ZerosLike", "cpu").func, infer=infer)
    assert call("ZerosLike", {"input": X}) is not None
    for x, message in [(X[None], "two axes at most"), (X.T, "a name of its own")]:
        with pytest.raises(ValueError, match=f"^ZerosLike: .*{message}"):
            call("ZerosLike", {"input": x})


@pytest.mark.parametrize(
    "given", [[X[0], X[1]], (X[0], X[1]), [[0, 1, 2], X[1]], [[X[0, 0, ...]]], deque(X)]
)
def test_a_list_of_tensors_is_not_stacked(given):
    kernels.register("Seven", "cpu", sevens)
    kernel = kernels.configure("Seven", {"x": X})
    for call in (lambda: kernels.configure("Seven", {"x": given}), lambda: kernel.run(x=given)):
        with pytest.raises(TypeError, match=r"^Seven: x is a \w+ of tensors"):
            call()
    assert kernels.run("Seven", {"x": [1, np.int64(2)]}).tolist() == [7, 7]


def test_an_input_may_have_any_name_but_those_of_the_arguments_of_run():
    kernels.register("Double", "cpu", lambda call: np.add(*[call.inputs["self"]] * 2, out=call.out))
    kernel, out = kernels.configure("Double", {"self": X}), np.empty_like(X)
    assert kernel.run(out=out) is out
    assert_same(kernel.run(self=X + 1), X * 2 + 2)
    assert_same(kernel.bind(out, self=X + 2)(), X * 2 + 4)
    for key in ("out", "window"):
        for call in (kernels.configure, kernels.run):
            with pytest.raises(ValueError, match=f"^Double: an input cannot be named '{key}'"):
                call("Double", {key: X})


def test_an_axis_is_not_told_that_it_is_neither_1_nor_1():
    with pytest.raises(ValueError, match="an axis of 2 cannot shrink to 1"):
        kernels.run("BroadcastTo", {"input": X, "shape": [1, 3]})
