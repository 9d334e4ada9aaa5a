"""Cases recorded from TensorFlow, LiteRT, ONNX Runtime and TensorFlow.js; see data/README.md."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401 (registers its dtypes' names with NumPy)
import numpy as np
import pytest
from support.arrays import assert_same

from tilefill import Quantization, QuantizedArray, kernels

CASES = [
    json.loads(line)
    for line in (Path(__file__).parent / "data/vectors.jsonl").read_text("utf-8").splitlines()
]

# For each recorded cause, what our message must say.
CAUSES = {
    "negative": "negative",
    "dims is not 1-D": "1-D",
    "not an integer": "int32 or int64|whole numbers",
    "value is": "scalar",
    "multiples than axes": "one for each axis",
    "more axes than the target": "more axes",
    "neither 1 nor": "neither 1 nor",
    "padding rows": "one row for each",
    "wider than": "wider than",
    "axis out of range": "out of range",
    "repeats length": "counts for an axis",
    "int16 zero point": "zero point 0",
    "scale differs": "scale",
    "zero point differs": "zero point",
}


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


def configure(case, engine):
    attrs = {key: value for key, value in case["attrs"].items() if key != "tf_dtype"}
    if "output_scale" in attrs:
        attrs["output_quantization"] = Quantization(
            attrs.pop("output_scale"), attrs.pop("output_zero_point")
        )
    inputs = {name: load(tensor, engine) for name, tensor in case["inputs"].items()}
    return kernels.configure(case["op"], inputs, attrs, engine.backend)


def test_the_file_is_whole():
    assert (len(CASES), sum("error" in case for case in CASES)) == (468, 71)


def test_refusals_name_their_cause(engine):
    for case in CASES:
        if "error" in case:
            pattern = next(pattern for cause, pattern in CAUSES.items() if cause in case["error"])
            with pytest.raises((ValueError, TypeError), match=f"^{case['op']}: .*({pattern})"):
                configure(case, engine)


@pytest.mark.parametrize("op", sorted({case["op"] for case in CASES}))
def test_outputs(engine, op):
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
        kernel = configure(case, engine)
        assert kernel.output == kernels.TensorSpec(expected.shape, expected.dtype, quantization), (
            case["id"]
        )
        result = kernel.run()
        assert getattr(result, "quantization", None) == quantization, case["id"]
        result = result.data if quantization else result
        assert_same(result if expected.dtype.hasobject else engine.get(result), expected)
