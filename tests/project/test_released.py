"""Programs and data made with a release keep working. Entries here are only ever added."""

import inspect
import io
import operator
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.arrays import assert_same
from support.processes import run_python

import tilefill
from tilefill import Quantization, QuantizedArray, kernels

SAMPLES = Path(__file__).parents[1] / "data/released"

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


def negate(call):
    np.negative(call.inputs["x"], out=call.out)


@pytest.fixture
def callables(restored_registry):
    return pickle.loads((SAMPLES / "callables.pickle").read_bytes())


def test_released_functions_unpickle_as_todays(callables):
    for module, key in [(tilefill, "functions"), (kernels, "kernel functions")]:
        assert callables[key] == {name: getattr(module, name) for name in callables[key]}
    assert callables["map"] is kernels.Map.REFLECT
    assert callables["cache_info"] == tilefill.CacheInfo(1, 2, 3, 4, 5)
    assert callables["collate"]([[1, 2], [3]]).tolist() == [[1, 2], [-1, 3]]
    kernels.register("Tile", "cpu", callables["registration"].func)
    assert tilefill.tile([1, 2], 2).tolist() == [1, 2, 1, 2]


KERNEL_RESULTS = {
    "Fill": [7, 7],
    "Fill from attrs": ["ab", "ab"],
    "Fill from attrs, quantized": [-17, -17],
    "OnesLike": [[-18, -18], [-18, -18]],
    "Tile": [[1, 2, 1, 2], [3, 4, 3, 4]],
    "BroadcastTo": [[[1, 2], [3, 4]]],
    "Pad": [[-17, 1, 2], [-17, 3, 4]],
    "Pad by a tensor": [[9, 1, 2], [9, 3, 4]],
    "MirrorPad": [[1, 1, 2], [3, 3, 4]],
    "Repeat": [[1, 2], [1, 2], [3, 4], [3, 4]],
    "Repeat, flat": [1, 1, 2, 2, 3, 3, 4, 4],
    "Negate": [[-1, -2], [-3, -4]],
    "from a spec": [0, 5, 6],
}


def test_released_kernels_run_and_can_be_pickled_again(callables):
    released = callables["kernels"]
    again = pickle.loads(pickle.dumps(released))
    kernels.register("Negate", "cpu", negate)  # only now, as a worker's own set-up might
    for loaded in (released, again):
        results = {}
        for key, kernel in loaded.items():
            inputs = {"input": np.array([5, 6], np.int8)} if key == "from a spec" else {}
            result = kernel.run(**inputs)
            results[key] = (result.data if kernel.output.quantization else result).tolist()
            assert (kernel.output, kernel.backend) == (released[key].output, released[key].backend)
        assert results == KERNEL_RESULTS
        assert loaded["Tile"].backend == "numpy"


def test_released_tensor_kernels_and_lazy_arrays_run_in_a_new_process():
    code = f"""
        import pathlib, pickle
        saved = pickle.loads(pathlib.Path({str(SAMPLES / "libraries.pickle")!r}).read_bytes())
        print(saved["kernel"].run(), saved["lazy"].compute())
    """
    assert run_python(code) == "tensor([9., 1., 1.], dtype=torch.bfloat16) [0 0 1 2 3 3]"


def test_torch_loads_a_released_file_once_its_names_are_allowed():
    import torch
    from support.pytorch import skip_before

    skip_before((2, 6), "it first allowed a class under another name")
    path = SAMPLES / "quantized.pt"
    old_names = [
        (Quantization, "tilefill._quantization.Quantization"),
        (QuantizedArray, "tilefill._arrays.quantized.QuantizedArray"),
    ]
    with torch.serialization.safe_globals(old_names):
        assert torch.load(path).dequantize().tolist() == [-1, -0.5]


def test_new_pickles_name_only_public_paths(callables):
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    del callables["registration"]  # which is not a public class
    objects = pickle.loads((SAMPLES / "objects.pickle").read_bytes())
    Noting(io.BytesIO(pickle.dumps([objects, callables]))).load()
    assert {name for name in modules if "tilefill" in name} == {"tilefill", "tilefill.kernels"}


def test_standing_in_for_old_modules_does_not_disturb_other_pickles():
    """Pickle asks every loaded module for an object that has no module of its own."""
    code = """
        import pickle, sys, tilefill
        own = object()
        print(pickle.whichmodule(own, "own"), {"torch", "jax", "dask"} & set(sys.modules))
    """
    assert run_python(code) == "__main__ set()"


def test_the_pickles_of_version_0_2_open():
    objects = pickle.loads((SAMPLES / "objects-2.pickle").read_bytes())
    for loaded in (objects, pickle.loads(pickle.dumps(objects))):
        assert loaded["array"].quantization == Quantization(0.5, -20)
        assert_same(loaded["array"].data, np.int8([-17, -17]))
        assert loaded["window"] == kernels.Window([(0, 4, 2)])
        assert_same(tilefill.pad_batch(loaded["ragged"]), np.int32([[2, 3, 4, 5], [0, 1, 0, 0]]))
        batch = loaded["collate"]([{"ids": [5, 6], "labels": [7]}])
        assert {key: value.tolist() for key, value in batch.items()} == {
            "ids": [[5, 6, 0, 0]],
            "labels": [[-100, -100, -100, 7]],
            "mask": [[1, 1, 0, 0]],
        }
        assert_same(loaded["tile"].run(), np.int16([1, 2, 1, 2]))
        padded = loaded["onnx_pad"].run(data=np.float32([1, 2, 3]))
        assert_same(padded, np.float32([3, 1, 2, 3]))


def test_the_released_batch_operator_remains():
    code = """
        import torch, tilefill
        tilefill.tile(torch.ones(1, requires_grad=True), 1)  # defines the operators
        items = [torch.tensor([1.0, 2.0, 3.0], requires_grad=True), torch.tensor([4.0])]
        batch = torch.ops.tilefill.pad_batch(items, torch.tensor(9.0), [2, 2], True)
        batch.sum().backward()
        print(batch.tolist(), items[0].grad.tolist())
    """
    assert run_python(code) == "[[1.0, 2.0], [9.0, 4.0]] [1.0, 1.0, 0.0]"


@pytest.mark.parametrize(
    "defining", ["import tilefill.torch", "tilefill.tile(torch.ones(1, requires_grad=True), 1)"]
)
def test_a_released_program_runs_in_a_new_process(defining):
    from support.pytorch import skip_before

    skip_before((2, 9), "older ones cannot read this format of a saved program")
    code = f"""
        import torch, tilefill
        {defining}
        program = torch.export.load({str(SAMPLES / "program.pt2")!r})
        print(program.module()(torch.tensor([1.0, 2.0])).tolist())
    """
    assert run_python(code) == "[9.0, 1.0, 2.0, 1.0, 2.0, 9.0]"
