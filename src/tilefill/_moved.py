"""Pickles made with version 0.1 name modules that are gone. This one stands in for them all."""

import importlib
import sys

_OLD_MODULES = """_batching _filling _gathering _quantization _resources _dispatch _registry _arrays
_arrays.numpy _arrays.quantized _arrays.torch _arrays.jax _arrays.cupy _deferred
_deferred.chunks _deferred.dask"""
_NEW_PLACES = {
    "_run.calls": "Call BuiltinKernel",
    "_run.registry": "Registration BackendUnavailableError backends for_backend get register "
    "register_backend unregister unregister_backend",
    "_libraries.numpy": "NumpyAdapter",
    "_libraries.quantized": "QuantizedAdapter",
    "_libraries.torch.adapter": "TorchAdapter QuantizedTorchAdapter",
    "_libraries.jax": "JaxAdapter",
    "_libraries.cupy": "CupyAdapter",
    "_libraries.dask.chunks": "Cut",
    "_libraries.dask.graph": "_Window",
}


def __getattr__(name: str) -> object:
    # Only these names import anything: pickle itself asks every module for names that it lacks.
    for place, names in _NEW_PLACES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"tilefill.{place}"), name)
    if name.startswith("_") or name not in vars(sys.modules["tilefill"]):
        raise AttributeError(name)
    return vars(sys.modules["tilefill"])[name]


sys.modules.update({f"tilefill.{old}": sys.modules[__name__] for old in _OLD_MODULES.split()})
