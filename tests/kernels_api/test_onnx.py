"""ONNX's kernels, against its own node cases and against onnxruntime."""

import importlib
import pickle

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import assert_same, random_values
from support.properties import for_all, one_in

from tilefill import Quantization, QuantizedArray, kernels

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

INPUTS = {
    "Pad": ["data", "pads", "constant_value", "axes"],
    "Expand": ["input", "shape"],
    "Tile": ["input", "repeats"],
    "ConstantOfShape": ["input"],
}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def every_way(op, inputs, attrs):
    """The outputs of a single run, a configured kernel, its windows, and a bound one."""
    yield kernels.run(f"onnx.{op}", inputs, attrs)
    kernel = kernels.configure(f"onnx.{op}", inputs, attrs)
    yield kernel.run()
    yield pickle.loads(pickle.dumps(kernel)).run()
    yield kernel.bind(np.empty(kernel.output.shape, kernel.output.dtype))()
    out = np.empty(kernel.output.shape, kernel.output.dtype)
    for window in kernel.window.split(3):
        kernel.run(out, window, **inputs)
    yield out


@pytest.mark.parametrize("op", INPUTS)
def test_the_node_cases_of_the_installed_onnx(op, host):
    importlib.import_module(f"onnx.backend.test.case.node.{op.lower()}")  # which records them
    recorded = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    cases = [case for case in recorded if [n.op_type for n in case.model.graph.node] == [op]]
    assert len(cases) >= 2
    for case in cases:
        (node,) = case.model.graph.node
        attrs = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if "value" in attrs:
            attrs["value"] = onnx.numpy_helper.to_array(attrs["value"])
        for given, (expected,) in case.data_sets:
            keys = [key for key, name in zip(INPUTS[op], node.input, strict=False) if name]
            for result in every_way(op, dict(zip(keys, given, strict=True)), attrs):
                assert_same(result, expected)


def in_onnxruntime(op, inputs, attrs):
    """The output, or None if it refuses."""
    helper = onnx.helper
    if "value" in attrs:
        attrs = {"value": onnx.numpy_helper.from_array(attrs["value"])}
    names = [key if key in inputs else "" for key in INPUTS[op]]
    declared = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for key, x in inputs.items()
    ]
    node = helper.make_node(op, names, ["y"], **attrs)
    graph = helper.make_graph([node], op, declared, [onnx.ValueInfoProto(name="y")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        return session.run(None, inputs)[0]
    except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
        return None


def numbers(draw, count, low, high):
    return np.array([draw(st.integers(low, high)) for _ in range(count)], np.int64)


def tensor(draw, shape, dtypes=("f4", "i8", "u1", "?", "f8")):
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    return random_values(draw(st.integers(0, 99)), tuple(shape), dtype)


def pad(draw):
    shape = numbers(draw, draw(st.integers(1, 3)), 1, 6) * (not draw(one_in(12)))
    inputs, count = {"data": tensor(draw, shape)}, len(shape)
    if draw(one_in(3)):
        axes = draw(st.permutations(range(count)))[: draw(st.integers(1, count))]
        inputs["axes"] = np.array([axis - count * draw(st.booleans()) for axis in axes])
        count = len(axes)
    inputs["pads"] = numbers(draw, 2 * count, draw(st.sampled_from([0, -2, -2, -7])), 7)
    if draw(st.booleans()):
        own = draw(st.sampled_from([(), (1,)]))
        inputs["constant_value"] = tensor(draw, own, [inputs["data"].dtype])
    return inputs, {"mode": draw(st.sampled_from(["constant", "reflect", "edge", "wrap"]))}


def expand(draw):
    sizes = st.lists(st.sampled_from([1, 1, 1, 3, 3, 0]), max_size=4)
    x = tensor(draw, draw(sizes), ("f4", "i8", "?", "O"))
    return {"input": x, "shape": np.array(draw(sizes), np.int64)}, {}


def tile(draw):
    rank = draw(st.integers(1, 4))
    x = tensor(draw, numbers(draw, rank, 0, 4), ("f4", "i8", "u1", "O"))
    return {"input": x, "repeats": numbers(draw, rank, 0, 3)}, {}


def constant_of_shape(draw):
    attrs = {} if draw(one_in(4)) else {"value": tensor(draw, (1,))}
    return {"input": numbers(draw, draw(st.integers(0, 4)), 0, 5)}, attrs


@pytest.mark.parametrize(
    ("op", "case", "examples"),
    [
        ("Pad", pad, 500),
        ("Expand", expand, 150),
        ("Tile", tile, 60),
        ("ConstantOfShape", constant_of_shape, 60),
    ],
)
def test_random_cases_equal_onnxruntime(op, case, examples):
    compared = []

    def check(draw):
        inputs, attrs = case(draw)
        if (expected := in_onnxruntime(op, inputs, attrs)) is not None:
            compared.append(expected)
            for result in every_way(op, inputs, attrs):
                assert_same(result, expected)

    for_all(examples, check)
    assert compared


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_crop_first_on_every_engine(engine, mode):
    x = np.arange(30, dtype=np.float32).reshape(5, 6)
    inputs = {"data": engine.put(x), "pads": [-1, 7, 3, -2], "constant_value": np.full(1, 9, "f4")}
    value = {"constant_values": 9} if mode == "constant" else {}
    expected = np.pad(x[1:, :-2], [(0, 3), (7, 0)], mode, **value)
    assert_same(engine.get(kernels.run("onnx.Pad", inputs, {"mode": mode})), expected)
    inputs["constant_value"] = engine.put(inputs["constant_value"])
    step = kernels.configure("onnx.Pad", inputs, {"mode": mode}).bind(engine.put(expected * 0))
    assert_same(engine.get(step()), expected)


def test_the_output_follows_the_value_of_constant_of_shape(engine):
    result = kernels.run("onnx.ConstantOfShape", {"input": [2, 3]}, {"value": engine.put(X[1, :1])})
    assert_same(engine.get(result), np.full((2, 3), 3, np.float32))


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType(), "U3"])
def test_strings_pad_with_the_empty_one(dtype):
    inputs = {"data": np.array(["a", "bcd"], dtype), "pads": [1, 1]}
    for result in every_way("Pad", inputs, {}):
        assert_same(result, np.array(["", "a", "bcd", ""], dtype))
    for value in ("x", np.array("x"), np.array(["x"], object), np.array("x", dtype)):
        result = kernels.run("onnx.Pad", {**inputs, "constant_value": value})
        assert_same(result, np.array(["x", "a", "bcd", "x"], dtype))


def test_none_leaves_an_input_out_and_a_quantized_tensor_pads_with_its_zero():
    x = QuantizedArray(np.array([5], np.int8), Quantization(0.5, 3))
    inputs = {"data": x, "pads": [1, 0], "constant_value": None, "axes": None}
    kernel = kernels.configure("onnx.Pad", inputs, {"mode": None})
    for _ in range(2):
        assert kernel.run(**inputs).data.tolist() == [3, 5]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_an_empty_output_may_extend_an_empty_axis(mode):
    for x, pads in [(X[:, :0], [3, 0, -3, 0]), (X[:0], [1, -3, 1, 0])]:
        for result in every_way("Pad", {"data": x, "pads": pads}, {"mode": mode}):
            assert result.shape == (2, 0)


@pytest.mark.parametrize("kind", [np.array, list])
def test_a_configured_value_is_kept(kind):
    value = kind([1.0])
    kernel = kernels.configure("onnx.ConstantOfShape", {"input": [2]}, {"value": value})
    value[0] = 5
    assert kernel.run().tolist() == pickle.loads(pickle.dumps(kernel)).run().tolist() == [1, 1]


@pytest.mark.parametrize("call", [kernels.run, kernels.configure])
@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Pad", {"data": X, "pads": [1, 1]}, {}, "2 pads for 2 axes"),
        ("Pad", {"data": X, "pads": [1, 1], "axes": [2]}, {}, "out of range"),
        ("Pad", {"data": X, "pads": [1] * 4, "axes": [1, -1]}, {}, "twice"),
        ("Pad", {"data": X, "pads": [-2, 0, -1, 0]}, {}, "negative size"),
        ("Pad", {"data": X, "pads": [-2, 0, 1, 0]}, {"mode": "edge"}, "empty axis 0"),
        ("Pad", {"data": X, "pads": [0] * 4}, {"mode": "symmetric"}, "mode must be"),
        ("Pad", {"data": X, "pads": [0] * 4, "constant_value": X[0]}, {}, "one element"),
        ("Pad", {"data": X, "pads": [0] * 4, "constant_value": np.int8(1)}, {}, "same dtype"),
        ("Pad", {"data": X, "pads": [0.0] * 4}, {}, "int32 or int64"),
        ("Pad", {"data": X, "pads": [2**62] * 4}, {}, "large"),
        ("Expand", {"input": X, "shape": [2]}, {}, "neither 1 nor 2"),
        ("Expand", {"input": X, "shape": [-1, 3]}, {}, "negative"),
        ("Tile", {"input": X, "repeats": [2]}, {}, "1 repeats for 2 axes"),
        ("ConstantOfShape", {"input": [-1]}, {}, "negative"),
        ("ConstantOfShape", {"input": [[1]]}, {}, "1-D"),
        ("ConstantOfShape", {"input": [1]}, {"value": X}, "one element"),
        ("ConstantOfShape", {"input": [1]}, {"value": onnx.TensorProto()}, "TensorProto"),
    ],
)
def test_refusals(call, op, inputs, attrs, message):
    with pytest.raises((ValueError, TypeError, OverflowError), match=f"^onnx.{op}: .*{message}"):
        call(f"onnx.{op}", inputs, attrs)


@pytest.mark.usefixtures("restored_registry")
def test_they_run_on_the_registered_kernels():
    seen, builtin = [], kernels.get("Pad", "cpu").func
    kernels.register_backend("mine", priority=20)
    for name in ("Pad", "MirrorPad", "BroadcastTo", "Tile", "Fill"):
        kernels.register(name, "mine", lambda call: seen.append(call.name) or builtin(call))
    for mode in ("wrap", "reflect"):
        kernels.run("onnx.Pad", {"data": X, "pads": [0, -1, 0, 1]}, {"mode": mode})
    kernels.run("onnx.Expand", {"input": X, "shape": [1]})
    kernels.run("onnx.Tile", {"input": X, "repeats": [1, 2]})
    kernels.run("onnx.ConstantOfShape", {"input": [1]})
    assert seen == ["Pad", "MirrorPad", "BroadcastTo", "Tile", "Fill"]


@pytest.mark.usefixtures("restored_registry")
@pytest.mark.parametrize("name", [f"onnx.{name}" for name in INPUTS])
def test_no_function_can_be_registered_for_a_rule(name):
    with pytest.raises(ValueError, match="built-in rule, which runs on"):
        kernels.register(name, "cpu", lambda call: call.out.fill(7))
    kernels.register("onnx.Seven", "cpu", lambda call: call.out.fill(7))
    assert_same(kernels.run("onnx.Seven", {"x": X}), X * 0 + 7)


def test_a_configured_pad_crops_an_empty_input():
    inputs = {"data": np.ones((0, 2), np.float32), "pads": [1, -1, 1, 1], "constant_value": 7}
    assert kernels.configure("onnx.Pad", inputs).run().tolist() == [[7, 7], [7, 7]]
