"""Programs and data made with a release keep working. Entries here are only ever added."""

import inspect
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.arrays import assert_same
from support.processes import run_python

import tilefill
from tilefill import Quantization, QuantizedArray, kernels

SAMPLES = Path(__file__).parent / "data/released"

# Version 0.1.0. Each lambda is there for its signature.
SIGNATURES = {
    "full": lambda shape, fill_value, dtype=None, *, like=None, device=None, quantization=None: 0,
    "zeros": lambda shape, dtype=None, *, like=None, device=None, quantization=None: 0,
    "ones": lambda shape, dtype=None, *, like=None, device=None, quantization=None: 0,
    "full_like": lambda x, fill_value, dtype=None: 0,
    "zeros_like": lambda x, dtype=None: 0,
    "ones_like": lambda x, dtype=None: 0,
    "fill": lambda out, value: 0,
    "tile": lambda x, reps, *, out=None: 0,
    "expand": lambda x, shape, *, out=None: 0,
    "repeat": lambda x, repeats, axis=None, *, out=None: 0,
    "pad": lambda x, pad_width, mode="constant", *, constant_values=0, value=None, out=None: 0,
    "pad_batch": (
        lambda items, value=0, *, dtype=None, side="right", multiple_of=1, shape=None,
        truncate=False, return_mask=False, out=None: 0
    ),
    "cache_info": lambda: 0,
    "empty_cache": lambda: 0,
    "get_num_threads": lambda: 0,
    "set_num_threads": lambda threads: 0,
    "use_backend": lambda name: 0,
    "Quantization": lambda scale, zero_point: 0,
    "QuantizedArray": lambda data, quantization: 0,
    "QuantizedArray.dequantize": lambda self: 0,
    "kernels.configure": lambda name, inputs, attrs=None, backend=None: 0,
    "kernels.run": lambda name, inputs, attrs=None, backend=None: 0,
    "kernels.register": lambda name, backend, func, setup=None, dispose=None, *, infer=None: 0,
    "kernels.unregister": lambda name, backend: 0,
    "kernels.get": lambda name, backend: 0,
    "kernels.for_backend": lambda backend: 0,
    "kernels.register_backend": (
        lambda name, start=None, *, priority=1, device="cpu", kernels_from=None: 0
    ),
    "kernels.unregister_backend": lambda name: 0,
    "kernels.backends": lambda: 0,
    "kernels.Call": lambda name, inputs, attrs, out, plan, window, context: 0,
    "kernels.Kernel.run": lambda self, out=None, window=None, **inputs: 0,
    "kernels.TensorSpec": lambda shape, dtype, quantization=None: 0,
    "kernels.Window": lambda bounds: 0,
    "kernels.Window.validate": lambda self, shape: 0,
    "kernels.Window.split": lambda self, n, axis=None: 0,
}  # fmt: skip


@pytest.mark.parametrize("name", SIGNATURES)
def test_released_calls_still_bind(name):
    released = inspect.signature(SIGNATURES[name]).parameters.values()
    current = inspect.signature(operator.attrgetter(name)(tilefill))
    named = [p for p in released if p.kind is not p.VAR_KEYWORD]
    by_name = {p.name: p.name for p in released}
    positional = [p.name for p in released if p.kind is p.POSITIONAL_OR_KEYWORD]

    assert current.bind(*positional).arguments == {name: name for name in positional}
    assert current.bind(**by_name).arguments.keys() == by_name.keys()
    fewest = current.bind(**{p.name: p.default for p in named if p.default is p.empty})
    fewest.apply_defaults()
    assert [fewest.arguments[p.name] for p in named] == [p.default for p in named]


def test_released_attributes_remain():
    quantized = QuantizedArray(np.ones(1, np.int8), Quantization(1, 0))
    kernel = kernels.configure("Tile", {"input": quantized, "multiples": [2]})
    for instance, names in [
        (quantized, "data quantization shape dtype"),
        (quantized.quantization, "scale zero_point"),
        (tilefill.cache_info(), "bytes blocks limit hits misses"),
        (kernel, "name backend output window"),
        (kernel.output, "shape dtype quantization nbytes"),
        (kernel.window, "bounds shape slices"),
        (kernels.get("Tile", "cpu"), "name backend func setup dispose infer"),
    ]:
        assert set(names.split()) <= set(dir(instance))
    # Saved programs hold these numbers.
    maps = "IDENTITY REPEAT COUNTS CONSTANT EDGE REFLECT SYMMETRIC WRAP ITEMS RAGGED"
    assert [kernels.Map[name] for name in maps.split()] == list(range(10))


def test_released_pickles_open():
    objects = pickle.loads((SAMPLES / "objects.pickle").read_bytes())
    quantization = Quantization(0.5, -20)
    assert objects["quantization"] == objects["array"].quantization == quantization
    assert objects["quantization"].scale == 0.5
    assert_same(tilefill.pad(objects["array"], (1, 0)).data, np.array([-20, -17, -17], np.int8))
    assert objects["spec"] == kernels.TensorSpec((2, 3), np.int8, quantization)
    assert objects["window"] == kernels.Window([(0, 4, 2)])


def test_a_released_program_runs_in_a_new_process():
    code = f"""
        import torch, tilefill
        tilefill.tile(torch.ones(1, requires_grad=True), 1)  # defines the operators
        program = torch.export.load({str(SAMPLES / "program.pt2")!r})
        print(program.module()(torch.tensor([1.0, 2.0])).tolist())
    """
    assert run_python(code) == "[9.0, 1.0, 2.0, 1.0, 2.0, 9.0]"
