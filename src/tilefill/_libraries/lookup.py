"""Finds an array's adapter without importing a library that the program has not imported."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _tilefill_native as native
from .._run import registry
from .._run.adapter import Adapter
from .._run.calls import BUILT_IN
from .._run.job import Target
from .._values.reading import array_checks, as_array, is_array, lent_memory
from . import numpy
from .devices import DeviceAdapter
from .numpy import NumpyAdapter

Adapt = Callable[[Any], tuple[Adapter, Any]]


class Library(NamedTuple):
    name: str  # as its adapters give it
    package: str
    array_class: str
    module: str  # ours, which has `adapt(array)`
    # With either of these, that module also has `default_adapter(device)`.
    accelerator: str | None = None  # the type of device that it can allocate on
    has_own_dtypes: bool = False  # its `dtype` and `device` objects ask for its arrays
    has_ragged_arrays: bool = False  # then the module has `ragged_parts(array)`
    has_tracers: bool = False  # then the module has `symbol_type(value)`

    def find(self, class_name: str) -> Any:
        found = getattr(sys.modules.get(self.package), class_name, None)
        return found if isinstance(found, type) else ()  # a mock has any attribute


LIBRARIES = (
    Library("CuPy", "cupy", "ndarray", ".cupy", "cuda"),
    Library(
        "PyTorch",
        "torch",
        "Tensor",
        ".torch.entry",
        "cuda",
        has_own_dtypes=True,
        has_ragged_arrays=True,
        has_tracers=True,
    ),
    Library("dpnp", "dpnp", "ndarray", ".dpnp", "sycl"),
    Library("JAX", "jax", "Array", ".jax", has_tracers=True),
    Library("Dask", "dask.array", "Array", ".dask.adapter"),
)
_WITH_OWN_DTYPES = [library for library in LIBRARIES if library.has_own_dtypes]
_WITH_RAGGED_ARRAYS = [library for library in LIBRARIES if library.has_ragged_arrays]
_WITH_TRACERS = {library.package: library for library in LIBRARIES if library.has_tracers}
by_type: dict[type, Adapt] = {}
registered: dict[type, type[DeviceAdapter]] = {}  # third parties' arrays, by their class


@functools.cache
def load(module: str) -> Any:
    return importlib.import_module(module, __package__)


def adapt(x: Any) -> tuple[Adapter, Any]:
    """The adapter for `x`, and `x` as an array of its library: itself, if it is one already."""
    kind = type(x)
    if kind is np.ndarray:
        return NumpyAdapter(x.dtype), x
    return (by_type.get(kind) or _find(x))(x)


def adapt_target(out: Any) -> Target:
    """As `adapt`, for an array that is to be written, so that a converted copy will not do."""
    array = out if is_library_array(out) else lent_memory(out)
    adapter, _ = adapt(array)
    adapter.check_writable(array)
    return adapter, array


def register_device(array_type: type, adapter: type[DeviceAdapter]) -> None:
    """Makes instances of `array_type` arrays on a device of their own, as `adapter` describes them.

    `register_backend` then takes `adapter.device_type` as its `device`.
    """
    is_adapter = isinstance(adapter, type) and issubclass(adapter, DeviceAdapter)
    if not (isinstance(array_type, type) and is_adapter):
        raise TypeError("register_device: pass the arrays' class and a subclass of DeviceAdapter")
    bases = [base for base in adapter.__mro__ if base not in DeviceAdapter.__mro__]
    needed = "device_type", "of", "locate", "empty", "to_numpy"
    if missing := [name for name in needed if not any(name in vars(base) for base in bases)]:
        raise TypeError(f"register_device: {adapter.__name__} lacks {', '.join(missing)}")
    if not isinstance(adapter.device_type, str) or adapter.device_type in BUILT_IN:
        raise ValueError(
            f"register_device: device_type must be a new name, got {adapter.device_type!r}; "
            "host memory needs only DLPack or the buffer protocol"
        )
    adapter.library = array_type.__name__
    if adapter.device_type not in registry.DEVICE_TYPES:
        registry.DEVICE_TYPES.append(adapter.device_type)
    registered[array_type] = adapter
    for kind in list(by_type):
        if issubclass(kind, array_type):
            del by_type[kind]


def is_library_array(x: Any) -> bool:
    """Whether `x` is an array in its own right, not something for NumPy to convert."""
    return isinstance(x, np.ndarray) or (by_type.get(type(x)) or _find(x)) is not numpy.adapt


def ragged_parts(x: Any) -> tuple[Any, Any, Any] | None:
    """The values, and each row's start and end in them, if `x` is a library's own ragged array."""
    for library in _WITH_RAGGED_ARRAYS:
        if isinstance(x, library.find(library.array_class)):
            return load(library.module).ragged_parts(x)  # type: ignore[no-any-return]
    return None


def symbol_type(value: Any) -> type | None:
    """int or float, if `value` is a tracer's symbol for such a number."""
    library = _WITH_TRACERS.get(type(value).__module__.partition(".")[0])
    return library and load(library.module).symbol_type(value)


def library_asked_for(dtype: Any, device: Any = None) -> Library | None:
    """The library that `dtype` or `device` is an object of, unless that is NumPy."""
    return _library_of_classes(dtype.__class__, device.__class__)


@functools.lru_cache(maxsize=64)
def _library_of_classes(dtype: type, device: type) -> Library | None:
    for library in _WITH_OWN_DTYPES:
        if issubclass(dtype, library.find("dtype")) or issubclass(device, library.find("device")):
            return library
    return None


def _find(x: Any) -> Adapt:
    owner = next((each for each in LIBRARIES if isinstance(x, each.find(each.array_class))), None)
    found: Adapt = numpy.adapt if owner is None else load(owner.module).adapt
    if adapter := next((registered[kind] for kind in type(x).__mro__ if kind in registered), None):
        found = functools.partial(_adapt_registered, adapter)
    if len(by_type) < 256:  # a program may make classes without end
        by_type[type(x)] = found
    return found


def _check_readable(x: Any) -> None:
    if is_library_array(x):
        adapt(x)[0].check_readable(x)


def _open_foreign(x: Any, is_written: bool) -> Any:
    """A view of a host object that has DLPack or a buffer, or None for anything else."""
    if is_library_array(x) or not is_array(x):
        return None
    return lent_memory(x) if is_written else as_array(x)


array_checks.append(_check_readable)
native.connect(adapt=adapt, open_foreign=_open_foreign)


def _adapt_registered(adapter: type[DeviceAdapter], x: Any) -> tuple[Adapter, Any]:
    return adapter.of(x), x
