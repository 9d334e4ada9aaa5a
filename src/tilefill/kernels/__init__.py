"""Kernels for authors of runtimes: a registry, configure then run, and windows."""

from collections.abc import Mapping
from typing import Any

from .._dispatch import Call
from .._errors import ERRORS, name_operation
from .._plan import Map
from .._registry import (
    backends,
    for_backend,
    get,
    register,
    register_backend,
    selected,
    unregister,
    unregister_backend,
)
from .._tracing import never_traced
from ._builtin import PlanKernel
from ._custom import CustomKernel
from ._kernel import Kernel
from ._operations import OPERATIONS
from ._spec import TensorSpec
from ._window import Window

__all__ = [
    "Call",
    "Kernel",
    "Map",
    "TensorSpec",
    "Window",
    "backends",
    "configure",
    "for_backend",
    "get",
    "register",
    "register_backend",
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

    >>> kernel = configure("Tile", {"input": np.array([1, 2]), "multiples": np.array([2])})
    >>> kernel.output.shape, kernel.run(input=np.array([3, 4])).tolist()
    ((4,), [3, 4, 3, 4])
    """
    inputs, attrs = {} if inputs is None else inputs, {} if attrs is None else attrs
    if not (isinstance(name, str) and isinstance(inputs, Mapping) and isinstance(attrs, Mapping)):
        raise TypeError(
            "configure: pass a kernel's name, then its inputs and attrs as dictionaries"
        )
    try:
        if name == "PadBatch":
            raise ValueError("this kernel has no configured form; call tilefill.pad_batch")
        return (PlanKernel if name in OPERATIONS else CustomKernel)(name, inputs, attrs, backend)
    except ERRORS as error:
        name_operation(error, name)
        raise


@never_traced
def run(
    name: str,
    inputs: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Any:
    """Configures a kernel and runs it once, into a new tensor."""
    kernel = configure(name, inputs, attrs, backend)
    if backend is None and selected.get() is None:
        kernel._runs_on = None  # another thread may remove the back end that priority just chose
    return kernel.run()
