"""What all configured kernels do: check tensors against their specs, allocate, write."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import ERRORS, add_name
from .._libraries import never_traced
from .._libraries.creation import adapter_on
from .._libraries.lookup import adapt_target
from .._run import registry
from .._run.adapter import Adapter
from .._run.calls import VALUE_KERNELS
from .._run.checks import check_out_shape, check_out_strides, check_target
from .._values.views import View
from ._operations import Inputs, expect
from ._spec import TensorSpec, adapt_input
from ._window import Window

Tensors = Mapping[str, tuple[Adapter, Any]]


class Run(NamedTuple):
    """The checked arguments of one run."""

    target: Adapter  # of the output
    window: Window | None
    tensors: Tensors
    backend: str | None


class Kernel:
    """A checked operation that can be run any number of times, from any thread."""

    name: str
    backend: str
    output: TensorSpec
    window: Window  # the whole output
    _adapter: Adapter  # of the output
    _configuration: tuple[Inputs, Inputs]  # the inputs and attrs that make this kernel again

    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        """A subclass first sets `_adapter` and `output`, and leaves only tensors in `inputs`."""
        self.name, self._inputs, self._attrs = name, dict(inputs), dict(attrs)
        self._configuration = self._inputs, self._attrs
        self.window = Window((0, size) for size in self.output.shape)
        self._specs = {key: (own, tuple(x.shape)) for key, (own, x) in _adapted(inputs).items()}
        if not hasattr(self, "backend"):  # an unpickled kernel has one
            chosen, _ = registry.find(name, *self._choice(backend or registry.selected.get()))
            self.backend, self._device = chosen.name, chosen.device

    def run(self, out: Any = None, window: Window | None = None, **inputs: Any) -> Any:
        """Writes the output, and returns the tensor that holds it.

        Args:
            out: A tensor of the spec `output`. Without one, a new tensor is made.
            window: The part to write, by default all. A part needs `out`.
            inputs: Tensors that replace the configured ones for this run, with the same specs.

        Raises:
            TypeError: A tensor has another dtype than its spec.
            ValueError: A tensor has another shape or device, or the window leaves the output.
        """
        try:
            result = None if window is not None else self._run_plain(out, inputs)
            return self._run(out, window, inputs, self.backend) if result is None else result
        except ERRORS as error:
            add_name(error, self.name)
            raise

    def _run_plain(self, out: Any, inputs: Inputs) -> Any:
        return None

    @never_traced
    def _run(self, out: Any, window: Any, inputs: Inputs, backend: str | None) -> Any:
        tensors = self._tensors(inputs)
        if window is not None:
            window = window if isinstance(window, Window) else Window(window)
            window.validate(self.output.shape)
            if out is None and window.shape != self.output.shape:
                raise ValueError("a window writes part of the output; pass out= to hold the whole")
        if out is None:
            return self._write(Run(self._home(tensors), None, tensors, backend), None)
        target, _ = adapt_target(out)
        check_target(target, self._adapter, any_device=True)
        check_out_shape(tuple(out.shape), self.output.shape)
        _refuse_gradient(target, out, "out")
        view = target.view(out)
        if window is not None and self.name not in VALUE_KERNELS:
            check_out_strides(view)
        self._write(Run(target, window, tensors, backend), view)
        target.mark_written(out)
        return out

    def _tensors(self, inputs: Inputs) -> Tensors:
        expect(inputs, "input", (), tuple(self._inputs))
        given = {**self._inputs, **inputs}
        for key, tensor in inputs.items():
            if type(tensor) is str and (dtype := self._specs[key][0].dtype).kind == "T":
                given[key] = np.array(tensor, dtype)
        tensors = _adapted(given)
        for key, (adapter, tensor) in tensors.items():
            configured, shape = self._specs[key]
            if not adapter.holds_same_elements(configured) or tuple(tensor.shape) != shape:
                raise (ValueError if adapter.element == configured.element else TypeError)(
                    f"{key} is {adapter.describe()} of shape {tuple(tensor.shape)} "
                    f"but the kernel was configured for {configured.describe()} of shape {shape}; "
                    "configure again"
                )
        return tensors

    def _home(self, tensors: Tensors) -> Adapter:
        """The adapter of a new output: that of this run's first tensor on the kernel's device."""
        for adapter, _ in tensors.values():
            if adapter.device_type == self._device and adapter.holds_same_elements(self._adapter):
                return adapter
        return adapter_on(self._device, self._adapter)

    def _view(self, key: str, run: Run) -> View:
        adapter, tensor = run.tensors[key]
        if isinstance(tensor, TensorSpec):
            raise ValueError(f"{key} was configured from a TensorSpec; pass it as run({key}=...)")
        _refuse_gradient(adapter, tensor, key)
        is_host_scalar = adapter.device_type == "cpu" and not len(tensor.shape)
        if adapter.device != run.target.device and not is_host_scalar:
            problem = f"{key} is on {adapter.device} but the output is on {run.target.device}"
            raise ValueError(f"{problem}; move one of them")
        return adapter.view(tensor)

    def _device_for(self, backend: str | None, tensors: Iterable[Any]) -> str:
        """If all `tensors` are specs, nothing says where the output lives, so `backend` may."""
        device = self._adapter.device_type
        is_placed = device != "cpu" or not all(isinstance(x, TensorSpec) for x in tensors)
        if backend is None or is_placed or self._adapter.dtype.kind in "OSUT":
            return device
        return registry.started(backend).device

    def _choice(self, backend: str | None) -> tuple[str | None, str]:
        """The back end and the type of device to ask the registry for."""
        return backend, self._device_for(backend, self._inputs.values())

    def _write(self, run: Run, out: View | None) -> Any:
        """Into the view of the whole output, or into a new tensor that it returns."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self.name} kernel on {self.backend}: {self.output}>"


def _adapted(inputs: Inputs) -> dict[str, tuple[Adapter, Any]]:
    return {key: adapt_input(tensor) for key, tensor in inputs.items()}


def _refuse_gradient(adapter: Adapter, tensor: Any, key: str) -> None:
    if adapter.needs_gradient(tensor):
        raise ValueError(
            f"{key} requires a gradient, which kernels do not record; "
            "use the array functions, or turn gradients off"
        )
