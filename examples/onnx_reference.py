"""Gives ONNX's reference evaluator our kernels, and runs a graph on ever new shapes.

With --piper, it also times those nodes in a real speech model, which it downloads (64 MB).
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tilefill import kernels

Array = np.ndarray


class Pad(OpRun):
    def _run(
        self,
        data: Array,
        pads: Array,
        constant_value: Any = None,
        axes: Any = None,
        mode: Any = None,
    ) -> tuple[Array]:
        inputs = {"data": data, "pads": pads, "constant_value": constant_value, "axes": axes}
        return (kernels.run("onnx.Pad", inputs, {"mode": mode}),)


class Expand(OpRun):
    def _run(self, data: Array, shape: Array) -> tuple[Array]:
        return (kernels.run("onnx.Expand", {"input": data, "shape": shape}),)


class Tile(OpRun):
    def _run(self, data: Array, repeats: Array) -> tuple[Array]:
        return (kernels.run("onnx.Tile", {"input": data, "repeats": repeats}),)


class ConstantOfShape(OpRun):
    def _run(self, shape: Array, value: Any = None) -> tuple[Array]:
        return (kernels.run("onnx.ConstantOfShape", {"input": shape}, {"value": value}),)


OPERATORS = [Pad, Expand, Tile, ConstantOfShape]

GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
frames (float[channels, time] x, int64[4] pads) => (float[?, ?, ?] y) {
    twice = Constant<value_ints = [1, 2]>()
    batch = Constant<value_ints = [3, 1, 1]>()
    padded = Pad<mode = "edge">(x, pads)
    tiled = Tile(padded, twice)
    size = Shape(tiled)
    half = ConstantOfShape<value = float[1] {0.5}>(size)
    shifted = Add(tiled, half)
    y = Expand(shifted, batch)
}
"""


def run_graph() -> None:
    model, rng = onnx.parser.parse_model(GRAPH), np.random.default_rng(0)
    theirs, ours = ReferenceEvaluator(model), ReferenceEvaluator(model, new_ops=OPERATORS)
    for _ in range(100):
        x = rng.standard_normal(rng.integers(1, 40, 2), np.float32)
        feeds = {"x": x, "pads": rng.integers(0, 9, 4)}
        np.testing.assert_array_equal(ours.run(None, feeds), theirs.run(None, feeds), strict=True)
    print("100 shapes match the reference")


def time_nodes(evaluator: ReferenceEvaluator) -> Counter[str]:
    """Returns the seconds that runs go on to spend in each of our kinds of node."""
    spent: Counter[str] = Counter()

    def timed(step: Callable[..., Any], kind: str) -> Callable[..., Any]:
        def run(*inputs: Array, **attrs: Any) -> Any:
            start = time.perf_counter()
            outputs = step(*inputs, **attrs)
            spent[kind] += time.perf_counter() - start
            return outputs

        return run

    for node in evaluator.rt_nodes_:
        if node.op_type in [operator.__name__ for operator in OPERATORS]:
            node._run = timed(node._run, node.op_type)
    return spent


def run_piper() -> None:
    from huggingface_hub import hf_hub_download

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, rng = onnx.load(hf_hub_download("rhasspy/piper-voices", file)), np.random.default_rng(0)
    evaluators = ReferenceEvaluator(model), ReferenceEvaluator(model, new_ops=OPERATORS)
    clocks, ratios = [time_nodes(evaluator) for evaluator in evaluators], []
    for phonemes in (9, 21, 35, 14, 48):
        feeds = {
            "input": rng.integers(3, 60, (1, phonemes)),
            "input_lengths": np.array([phonemes]),
            "scales": np.array([0, 1, 0], np.float32),  # no noise, so that the outputs can be equal
        }
        theirs, ours = (evaluator.run(None, feeds)[0] for evaluator in evaluators)
        np.testing.assert_array_equal(ours, theirs, strict=True)
        for name, spent in zip(("reference", "tilefill"), clocks, strict=True):
            kinds = ", ".join(f"{kind} {seconds * 1e3:.1f}" for kind, seconds in spent.items())
            print(f"{phonemes:3} phonemes, {name:9}: {spent.total() * 1e3:5.1f} ms ({kinds})")
        ratios.append(clocks[0].total() / clocks[1].total())
        for spent in clocks:
            spent.clear()
    print(f"the sound is equal, and those nodes run {statistics.median(ratios):.2f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--piper", action="store_true")
    run_piper() if parser.parse_args().piper else run_graph()
