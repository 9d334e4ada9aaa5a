"""Kernels for authors of runtimes: a registry, configure then run, and windows."""

from collections.abc import Mapping
from typing import Any

from .._errors import ERRORS, add_name, named
from .._libraries import never_traced
from .._libraries.devices import DeviceAdapter
from .._libraries.lookup import register_device
from .._plan import Axis, Map, Plan
from .._run.calls import Call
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
from ._builtin import PlanKernel, definition_of, is_built_in
from ._custom import CustomKernel
from ._kernel import Kernel
from ._quick import run_once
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
    inputs, attrs = _arguments(name, inputs, attrs)
    kind = PlanKernel if is_built_in(name, backend) else CustomKernel
    return named(name, kind, name, inputs, attrs, backend)


@never_traced
def run(
    name: str,
    inputs: Mapping[str, Any] | None,
    attrs: Mapping[str, Any] | None = None,
    backend: str | None = None,
) -> Any:
    """Runs a kernel once, into a new tensor. The arguments and errors are those of `configure`."""
    inputs, attrs = _arguments(name, inputs, attrs)
    if is_built_in(name, backend):
        definition = definition_of(name, inputs)
        try:
            inputs = definition.read(inputs, attrs)
            if (result := run_once(definition.rule(inputs, attrs), backend)) is not None:
                return result
        except ERRORS as error:
            add_name(error, name)
            raise
    # Not on kernel.backend: another thread may remove the one that priority has just chosen.
    return named(name, configure(name, inputs, attrs, backend)._run, None, None, {}, backend)


def _arguments(name: str, inputs: Any, attrs: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    inputs, attrs = {} if inputs is None else inputs, {} if attrs is None else attrs
    mappings = dict, Mapping  # the first is far quicker to test for
    if not (isinstance(name, str) and isinstance(inputs, mappings) and isinstance(attrs, mappings)):
        raise TypeError(
            "configure: pass a kernel's name, then its inputs and attrs as dictionaries"
        )
    if name == "PadBatch":
        raise ValueError("PadBatch: this kernel has no configured form; call tilefill.pad_batch")
    return inputs, attrs


for _name in __all__:  # so that pickles name no private module
    globals()[_name].__module__ = __name__
