"""Which library, dtype and device a new array gets."""

import functools
import importlib
import sys
from typing import Any

from .._quantization import Quantization, check_storage
from .base import Adapter, numpy_dtype, require_host
from .lookup import adapt
from .numpy import NumpyAdapter
from .quantized import QuantizedAdapter


def is_torch_dtype(dtype: Any) -> bool:
    return isinstance(dtype, getattr(sys.modules.get("torch"), "dtype", ()))


@functools.cache
def _torch_module() -> Any:
    return importlib.import_module(".torch", __package__)


def adapter_for(
    dtype: Any,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
    *,
    inferred: bool = False,
) -> Adapter:
    """Follows `like`, or a torch dtype or device, or else NumPy."""
    model = None if like is None else adapt(like)[0]
    is_torch_device = isinstance(device, getattr(sys.modules.get("torch"), "device", ()))
    if quantization is not None and model is not None:
        dtype, inferred = model.dtype if inferred else dtype, False
        model = model.stored if isinstance(model, QuantizedAdapter) else model
    if model is not None and not (
        quantization and is_torch_dtype(dtype) and model.library == "PyTorch"
    ):
        adapter = model.variant(dtype, device, inferred=inferred)
    elif is_torch_dtype(dtype) or is_torch_device:
        adapter = _torch_module().for_creation(
            dtype, model.device if model and device is None else device, quantization
        )
    else:
        require_host(device, "NumPy")
        adapter = NumpyAdapter(numpy_dtype(dtype))
    if quantization is None:
        return adapter
    check_storage(quantization, adapter.element)
    if adapter.library == "Dask":
        raise TypeError("a Dask array cannot be quantized; fill it with the stored value")
    return adapter if adapter.quantization else QuantizedAdapter(adapter, quantization)


def adapter_on(device_type: str, model: Adapter) -> Adapter:
    """`model`, or its elements on the default device of a type, in the library that is in use."""
    if model.device_type == device_type:
        return model
    if device_type == "sycl":
        like = importlib.import_module("dpnp").empty(0)
    elif "cupy" in sys.modules and model.library != "PyTorch":
        like = sys.modules["cupy"].empty(0)
    elif "torch" in sys.modules:
        like = sys.modules["torch"].empty(0, device="cuda")
    else:
        raise ValueError(
            "no library is there to allocate on CUDA; import torch or cupy, or pass out="
        )
    return adapter_for(
        getattr(model, "torch_dtype", model.dtype), like, quantization=model.quantization
    )
