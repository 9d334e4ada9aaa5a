"""Which library, dtype and device a new array gets."""

import reprlib
import sys
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._plan.layout import memory_order
from .._run.adapter import Adapter
from .._run.execute import copy_job, execute
from .._run.job import source_of
from .._values.quantization import Quantization, check_storage
from .._values.reading import is_array
from .lookup import LIBRARIES, adapt, is_library_array, library_asked_for, load, registered
from .numpy import NumpyAdapter
from .quantized import QuantizedAdapter, stored_adapter

_NUMPY = NumpyAdapter(np.dtype(np.float64))


def adapter_for(
    dtype: Any,
    like: Any = None,
    device: Any = None,
    quantization: Quantization | None = None,
    *,
    inferred: bool = False,
) -> Adapter:
    """Follows `like`, or the library that `dtype` or `device` belongs to, or else NumPy."""
    model: Adapter = _NUMPY
    if like is not None:
        model = model_of(like)
        dtype = model.dtype if inferred and quantization is not None else dtype
    elif library := library_asked_for(dtype, device):
        model, device = load(library.module).default_adapter(device), None
    if quantization is None:
        return model.variant(dtype, device, inferred=inferred)
    return _quantized(stored_adapter(model).quantized(dtype, device, quantization), quantization)


def model_of(like: Any) -> Adapter:
    """The adapter of an array, or for the class of a library's arrays, that of the CPU."""
    is_data = is_library_array(like) or is_array(like) or isinstance(like, (list, tuple, Number))
    if is_data and not isinstance(like, type):
        return adapt(like)[0]
    if like is np.ndarray:
        return _NUMPY
    for library in LIBRARIES:
        if library.has_own_dtypes and like is library.find(library.array_class):
            return load(library.module).default_adapter("cpu")  # type: ignore[no-any-return]
    raise TypeError(f"like is {reprlib.repr(like)}; pass an array, or the class of tensors")


def _quantized(adapter: Adapter, quantization: Quantization) -> Adapter:
    check_storage(quantization, adapter.element)
    if adapter.is_lazy or adapter.is_opaque:
        kind = "lazy" if adapter.is_lazy else "traced"
        raise TypeError(
            f"a {kind} {adapter.library} array cannot be quantized; fill in the stored value"
        )
    return adapter if adapter.quantization else QuantizedAdapter(adapter, quantization)


def with_dtype(adapter: Adapter, dtype: Any) -> Adapter:
    """NumPy's arrays give way to another library's dtype, as lists do."""
    if dtype is None:
        return adapter
    library = library_asked_for(dtype)
    if library and isinstance(stored_adapter(adapter), NumpyAdapter):
        adapter = load(library.module).default_adapter("cpu")
    return adapter.variant(dtype)


def is_beside(own: Adapter, model: Adapter) -> bool:
    return (own.library, own.device) == (model.library, model.device)


def beside(model: Adapter, dtype: Any, *, may_narrow: bool = True) -> Adapter:
    """For plain numbers in the library and on the device of `model`."""
    adapter = stored_adapter(model).variant(bool)
    if isinstance(dtype, np.dtype) and not isinstance(adapter, NumpyAdapter):
        dtype = dtype.newbyteorder("=")  # only NumPy has the other one
    return adapter.variant(dtype, inferred=may_narrow)


def elements_beside(model: Adapter, own: Adapter, *, may_narrow: bool) -> Adapter:
    """For the elements of `own`, in the library and on the device of `model`."""
    if own.quantization and is_beside(own, model):
        return own
    dtype = own.own_dtype if own.library == model.library else own.element
    adapter = beside(model, dtype, may_narrow=may_narrow)
    return _quantized(adapter, own.quantization) if own.quantization else adapter


def sent_to(model: Adapter, array: Any) -> Any:
    """A new result in the library and on the device of `model`: itself, if it is there."""
    own, array = adapt(array)
    has_gradient = own.needs_gradient(array)
    if own.library == model.library and (own.is_opaque or has_gradient):
        return stored_adapter(model).brought(array)
    if is_beside(own, model):
        return array
    if has_gradient or (own.quantization and own.device_type != "cpu"):
        lost = "their gradient" if has_gradient else "their quantization"
        raise TypeError(
            f"these {own.library} items would lose {lost} on the way to {model.library} "
            f"on {model.device}; leave like away"
        )
    home, (source, _) = elements_beside(model, own, may_narrow=True), source_of(own, array)
    job = copy_job(own.view(array) if own.quantization else home.cast(own.to_numpy(array)), home)
    if own.has_strides and home.has_strides:
        job = replace(job, order=memory_order(source.shape, source.strides))
    return execute(job)


def moved(host: NDArray[Any], model: Adapter) -> Any:
    """NumPy's numbers, `beside` a model. They are copied unless that is NumPy's too."""
    if isinstance(stored_adapter(model), NumpyAdapter):
        return host
    adapter = beside(model, host.dtype)
    return execute(copy_job(adapter.cast(host), adapter))


def adapter_on(device_type: str, model: Adapter) -> Adapter:
    """`model`, or its elements on the default device of a type, in a library that is in use."""
    if model.device_type == device_type:
        return model
    adapter = _default_on(device_type, model.library).variant(model.own_dtype)
    return _quantized(adapter, model.quantization) if model.quantization else adapter


def _default_on(device_type: str, preferred: str) -> Adapter:
    for kind in list(registered.values()):
        if kind.device_type == device_type:
            return kind(_NUMPY.dtype)
    able = [library for library in LIBRARIES if library.accelerator == device_type]
    in_use = [library for library in able if library.package in sys.modules or len(able) == 1]
    if not in_use:
        names = " or ".join(library.package for library in able)
        raise ValueError(f"no library can allocate on {device_type}; import {names}, or pass out=")
    chosen = next((library for library in in_use if library.name == preferred), in_use[0])
    return load(chosen.module).default_adapter(device_type)  # type: ignore[no-any-return]
