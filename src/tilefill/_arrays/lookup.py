"""Finds an array's adapter without importing a library that the program has not imported."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._reading import as_value
from . import numpy
from .base import Adapter
from .numpy import NumpyAdapter

Adapt = Callable[[Any], tuple[Adapter, Any]]

# The library's module and array class, and our module for it.
_LIBRARIES = (
    ("torch", "Tensor", "torch"),
    ("jax", "Array", "jax"),
    ("cupy", "ndarray", "cupy"),
    ("dpnp", "ndarray", "dpnp"),
    ("dask.array", "Array", "dask"),
)
by_type: dict[type, Adapt] = {}


def adapt(x: Any) -> tuple[Adapter, Any]:
    """The adapter for `x`, and `x` as an array of its library: itself, if it is one already."""
    kind = type(x)
    if kind is np.ndarray:
        return NumpyAdapter(x.dtype), x
    return (by_type.get(kind) or _find(x))(x)


def adapt_value(value: Any) -> tuple[Adapter, Any]:
    """As `adapt`, for a value to fill with: a dictionary or a set is then one object."""
    return adapt(value if is_library_array(value) else as_value(value))


def _find(x: Any) -> Adapt:
    for library, class_name, module in _LIBRARIES:
        if isinstance(x, getattr(sys.modules.get(library), class_name, ())):
            found: Adapt = importlib.import_module(f".{module}", __package__).adapt
            break
    else:
        found = numpy.adapt
    if len(by_type) < 256:  # a program may make classes without end
        by_type[type(x)] = found
    return found


def is_library_array(x: Any) -> bool:
    """Whether `x` is an array in its own right, not something for NumPy to convert."""
    return isinstance(x, np.ndarray) or (by_type.get(type(x)) or _find(x)) is not numpy.adapt


def adapt_target(out: Any) -> tuple[Adapter, Any]:
    """As `adapt`, for an array that is to be written, so that a converted copy will not do."""
    if not is_library_array(out):
        raise TypeError(
            f"cannot write into a {type(out).__name__}; pass a writable array or tensor"
        )
    adapter, array = adapt(out)
    if adapter.library == "Dask":
        raise TypeError(
            "a Dask array cannot be written in place; use the lazy result, or dask.array.store"
        )
    if array is not out and not isinstance(out, np.ndarray):
        raise ValueError("out is a lazily conjugated or negated view; pass a plain tensor")
    return adapter, array
