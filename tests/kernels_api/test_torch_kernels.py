"""Configured kernels on tensors, whose native route must refuse what the general one does."""

import ml_dtypes
import numpy as np
import pytest
from support.pytorch import jit_trace

from tilefill import Quantization, QuantizedArray, kernels

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")


def quantized(x, zero_point=3):
    return torch.quantize_per_tensor(x, 0.5, zero_point, torch.qint8)


def warmed(x):
    kernel = kernels.configure("Tile", {"input": x, "multiples": [2]})
    for _ in range(3):
        kernel.run(kernel.run(), input=x)
    return kernel


@pytest.mark.parametrize(
    ("wrap", "values"),
    [
        (torch.clone, torch.Tensor.tolist),
        (torch.Tensor.bfloat16, torch.Tensor.tolist),
        (quantized, lambda x: x.dequantize().tolist()),
        (lambda x: QuantizedArray(x.char(), Quantization(1, 0)), lambda x: x.dequantize().tolist()),
    ],
)
def test_runs_and_bound_calls(wrap, values):
    kernel, window = warmed(wrap(torch.zeros(2))), kernels.Window([(1, 4, 2)])
    x, outs = wrap(torch.tensor([1.0, 2.0])), [wrap(torch.zeros(4)) for _ in range(2)]
    assert values(kernel.run(input=x)) == [1, 2, 1, 2]
    assert values(kernel.run(outs[0], window, input=x)) == [0, 2, 0, 2]
    assert values(kernel.bind(outs[1], window, input=x)()) == [0, 2, 0, 2]
    assert values(kernels.run("onnx.Tile", {"input": x, "repeats": [2]})) == [1, 2, 1, 2]


def test_a_new_output_follows_the_input_and_not_the_constant():
    inputs = {"constant_value": np.float32(1), "input": torch.zeros(1), "paddings": [[1, 0]]}
    kernel = kernels.configure("Pad", inputs)
    for result in (kernels.run("Pad", inputs), kernel.run(), kernel.run()):
        assert torch.equal(result, torch.tensor([1.0, 0.0]))
    assert type(kernel.run(input=np.zeros(1, np.float32))) is np.ndarray


def test_each_write_bumps_the_version():
    kernel, out = warmed(torch.ones(2)), torch.zeros(4)
    for step in (kernel.bind(out), lambda: kernel.run(out)):
        before = out._version
        step()
        assert out._version > before


def test_lazy_signs_are_resolved():
    x = torch.tensor([1 + 2j, 3j])
    for base, lazy in [(x, x.conj()), (x.imag, x.conj().imag)]:
        kernel = warmed(base)
        step = kernel.bind(kernel.run(), input=lazy)
        x += 1j
        assert kernel.run(input=lazy).tolist() == step().tolist() == lazy.tolist() * 2


def test_refusals():
    from torch.fx.experimental.proxy_tensor import make_fx

    kernel = warmed(torch.ones(2))
    with torch.inference_mode():
        frozen = kernel.run(torch.zeros(4))
    freed = torch.zeros(8)[4:]
    freed.untyped_storage().resize_(0)
    for arguments, message in [
        ({"input": torch.ones(2, requires_grad=True)}, "gradient"),
        ({"out": torch.ones(4, requires_grad=True)}, "gradient"),
        ({"out": frozen}, "inference tensor"),
        ({"out": freed}, "no memory"),
        ({"out": torch.zeros(4, dtype=torch.int32)}, "int32"),
        ({"out": torch.zeros(4, device="meta")}, "meta|memory"),
        ({"out": torch.zeros(4).to_sparse()}, "dense"),
        ({"out": torch.zeros(1).expand(4)}, "overlaps itself"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"^Tile: .*({message})"):
            kernel.run(**arguments)
    with torch.no_grad():
        assert kernel.run(input=torch.ones(2, requires_grad=True)).tolist() == [1] * 4
    with pytest.raises(TypeError, match="outside any tracer"):
        make_fx(lambda x: kernel.run(input=x))(torch.ones(2))
    with pytest.raises(TypeError, match="out holds"):
        warmed(quantized(torch.ones(2))).run(quantized(torch.ones(4), zero_point=4))


def test_a_tangent_is_never_dropped():
    from torch.autograd import forward_ad

    x = torch.ones(2)
    kernel = warmed(x)

    class Tiled(torch.autograd.Function):
        forward = staticmethod(lambda _, x: kernel.run(input=x))
        jvp = staticmethod(lambda _, tangent: kernel.run(input=tangent))

    with forward_ad.dual_level():
        dual, out = forward_ad.make_dual(x, x * 2), torch.zeros(4)
        for call in [
            lambda: kernel.run(input=dual),
            lambda: kernel.run(dual.repeat(2)),
            lambda: kernel.bind(out, input=dual),
            lambda: kernels.run("onnx.Tile", {"input": dual, "repeats": [2]}),
            lambda: kernels.run("Fill", {"dims": [2], "value": dual[0]}),
            lambda: kernels.run("Repeat", {"input": dual, "repeats": 2}, {"axis": None}),
        ]:
            with pytest.raises(ValueError, match="forward-mode gradient"):
                call()
        assert kernel.run().tolist() == kernel.run(out, input=dual.detach()).tolist() == [1] * 4
        assert forward_ad.unpack_dual(Tiled.apply(dual)).tangent.tolist() == [2] * 4


def test_the_bits_of_a_type_that_numpy_lacks_are_not_that_type():
    kernel = warmed(torch.ones(2).bfloat16())
    for _ in range(2):
        assert kernel.run(np.zeros(4, ml_dtypes.bfloat16)).tolist() == [1] * 4
    with pytest.raises(TypeError, match="out holds"):
        kernel.run(np.zeros(4, np.uint16))


@pytest.mark.parametrize(
    "change", [torch.Tensor.t_, lambda x: x.copy_(quantized(torch.ones(2, 2), 4))]
)
def test_a_bound_quantized_tensor_is_watched_for_its_strides_and_zero_point(change):
    x = quantized(torch.ones(2, 2))
    step = kernels.configure("Tile", {"input": x, "multiples": [1, 1]}).bind(x.clone())
    change(x)
    with pytest.raises(ValueError, match="bind again"):
        step()


@pytest.mark.parametrize("wrap", [torch.clone, quantized])
@pytest.mark.parametrize("key", ["input", "out"])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.resize_(1 << 20),
        lambda x: x.resize_(1),
        lambda x: x.untyped_storage().resize_(0),
        lambda x: x.untyped_storage().resize_(1),
        lambda x: x.untyped_storage().share_memory_(),
        lambda x: setattr(x, "data", x.clone()),
    ],
)
def test_a_resized_tensor_raises(wrap, key, change):
    tensors = {"input": wrap(torch.ones(2)), "out": wrap(torch.ones(4))}
    step = warmed(tensors["input"]).bind(tensors["out"])
    change(tensors[key])
    with pytest.raises(ValueError, match=f"^Tile: {key} was resized"):
        step()


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_compiled_code_calls_them_between_its_graphs():
    x, out = torch.ones(2), torch.zeros(4)
    kernel = warmed(x)
    step = kernel.bind(out)

    def function(x):
        once = kernels.run("onnx.Tile", {"input": x + 1, "repeats": np.array([2])})
        return once + kernel.run(input=x * 2) + step()

    compiled = torch.compile(function, backend="eager")
    for value in (1, 2):
        assert compiled(x.fill_(value)).tolist() == [4 * value + 1] * 4


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_an_empty_tensor_can_be_bound(backend):
    kernel = kernels.configure("Tile", {"input": torch.ones(2), "multiples": [0]}, None, backend)
    out = torch.empty(0)
    assert kernel.bind(out)() is out


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["ZerosLike", "OnesLike"])
def test_a_traced_shape_is_refused(name):
    with pytest.raises(TypeError, match="outside any tracer"):
        jit_trace(lambda x: kernels.run(name, {"input": x}), torch.ones(2))


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("ZerosLike", {"input": torch.ones(2)}, {}),
        ("Fill", {}, {"shape": [2], "value": 1, "dtype": torch.float32}),
    ],
)
def test_a_tracer_never_gets_an_output_whose_writing_it_missed(name, inputs, attrs):
    kernel = kernels.configure(name, inputs, attrs)
    for run in (kernel.run, lambda: kernels.run(name, inputs, attrs)):
        with pytest.raises(TypeError, match="outside any tracer"):
            jit_trace(lambda x, run=run: x + run(), torch.ones(2))
