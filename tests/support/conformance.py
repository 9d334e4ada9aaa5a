"""Cases recorded from TensorFlow, LiteRT, ONNX Runtime and TensorFlow.js; see data/README.md."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401 (registers its dtypes' names with NumPy)
import numpy as np

from support.arrays import assert_same
from tilefill import Quantization, QuantizedArray, kernels

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data/vectors.jsonl").read_text("utf-8").splitlines()
]

OPS = sorted({case["op"] for case in CASES})


def load(tensor, engine):
    if tensor["dtype"] == "string":
        return np.array(tensor["strings"], np.dtypes.StringDType()).reshape(tensor["shape"])
    array = np.frombuffer(bytes.fromhex(tensor["hex"]), tensor["dtype"]).reshape(tensor["shape"])
    if engine and not engine.on_host:
        # Device libraries lack some dtypes, which then travel as integers of their width.
        array = engine.put(
            array if array.dtype.isbuiltin == 1 else array.view(f"u{array.itemsize}")
        )
    if "scale" in tensor:
        return QuantizedArray(array, Quantization(tensor["scale"], tensor["zero_point"]))
    return array


def arguments(case, engine):
    attrs = {key: value for key, value in case["attrs"].items() if key != "tf_dtype"}
    if "output_scale" in attrs:
        attrs["output_quantization"] = Quantization(
            attrs.pop("output_scale"), attrs.pop("output_zero_point")
        )
    inputs = {name: load(tensor, engine) for name, tensor in case["inputs"].items()}
    return case["op"], inputs, attrs, engine.backend


def check_outputs(engine, op):
    for case in CASES:
        if case["op"] != op or "error" in case:
            continue
        expected = load(case["output"], None)
        quantization = getattr(expected, "quantization", None)
        expected = expected.data if quantization else expected
        if not engine.on_host and expected.dtype.isbuiltin == 2:
            if op == "OnesLike":
                continue  # the integer that stands in has another one
            expected = expected.view(f"u{expected.itemsize}")
        kernel = kernels.configure(*arguments(case, engine))
        assert kernel.output == kernels.TensorSpec(expected.shape, expected.dtype, quantization), (
            case["id"]
        )
        for result in (kernel.run(), kernels.run(*arguments(case, engine))):
            assert getattr(result, "quantization", None) == quantization, case["id"]
            result = result.data if quantization else result
            assert_same(result if expected.dtype.hasobject else engine.get(result), expected)
