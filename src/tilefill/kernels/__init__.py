"""Kernels for authors of runtimes: a registry, configure then run, and windows."""

from collections.abc import Mapping
from sys import modules
from typing import Any

from .. import _tilefill_native as native
from .._errors import ERRORS, add_name, named
from .._libraries import COMPILER, is_compiling, never_traced
from .._libraries.devices import DeviceAdapter
from .._libraries.lookup import register_device
from .._plan import Axis, Map, Plan
from .._run.calls import BATCH_KERNELS, Call
from .._run.registry import (
    backends,
    for_backend,
    get,
    register,
    register_backend,
    unregister,
    unregister_backend,
)
from .._values.views import DeviceArray
from . import _pickling as _pickling
from ._builtin import PlanKernel, built_in
from ._custom import CustomKernel
from ._kernel import Kernel
from ._spec import TensorSpec
from ._window import Window

__all__ = [
    "Axis",
    "Call",
    "DeviceAdapter",
    "DeviceArray",
    "Kernel",
    "Map",
    "Plan",
    "TensorSpec",
    "Window",
    "backends",
    "configure",
    "for_backend",
    "get",
    "register",
    "register_backend",
    "register_device",
    "run",
    "unregister",
    "unregister_backend",
]


@never_traced
def configure(
    name: str,
    inputs: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Kernel:
    """Makes every check and works out the output's spec, without allocating it.

    Args:
        name: A built-in kernel such as "Tile", or one that was registered.
        inputs: Its tensors by name. A TensorSpec may stand for one that does not decide the shape.
        attrs: Its other arguments by name.
        backend: By default that of `use_backend`, or the highest in priority for the tensors.

    Raises:
        TypeError: An input has the wrong dtype.
        ValueError: A name is unknown or missing, or the inputs break the kernel's rules.

    >>> kernel = configure("Tile", {"input": np.array([1, 2]), "multiples": np.array([2])})
    >>> kernel.output.shape, kernel.run(input=np.array([3, 4])).tolist()
    ((4,), [3, 4, 3, 4])
    """
    inputs, attrs = {} if inputs is None else inputs, {} if attrs is None else attrs
    if not (isinstance(name, str) and isinstance(inputs, Mapping) and isinstance(attrs, Mapping)):
        raise TypeError(
            "configure: pass a kernel's name, then its inputs and attrs as dictionaries"
        )
    if name in BATCH_KERNELS:
        function = "pack" if name == "Pack" else "pad_batch"
        raise ValueError(f"{name}: this kernel has no configured form; call tilefill.{function}")
    kind = PlanKernel if built_in(name, inputs) else CustomKernel
    return named(name, kind, name, inputs, attrs, backend)


def run(
    name: str,
    inputs: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Any:
    """Runs a kernel once, into a new tensor. The arguments and errors are those of `configure`."""
    natively = native.kernels.get(name) if type(name) is str else None
    if natively and not (COMPILER in modules and is_compiling()):
        try:
            if (result := natively((inputs, attrs, backend))) is not None:
                return result
        except ERRORS as error:
            add_name(error, name)
            raise
    # Not on kernel.backend: another thread may remove the one that priority has just chosen.
    return named(name, configure(name, inputs, attrs, backend)._run, None, None, {}, backend)


for _name in __all__:  # so that pickles name no private module
    globals()[_name].__module__ = __name__
