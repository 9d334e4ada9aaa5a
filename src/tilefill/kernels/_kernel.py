"""What all configured kernels do: check tensors against their specs, allocate, write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _registry as registry
from .._arrays.base import Adapter
from .._arrays.creation import adapter_on
from .._arrays.lookup import adapt_target
from .._dispatch import (
    VALUE_KERNELS,
    backend_for,
    check_out_shape,
    check_out_strides,
)
from .._errors import ERRORS, name_operation
from .._operands import View
from .._plan import Shape
from .._running import check_target
from .._tracing import never_traced
from ._operations import Inputs, expect
from ._spec import TensorSpec, adapt_input, spec_of
from ._window import Window

Tensors = Mapping[str, tuple[Adapter, Any]]


class Kernel:
    """A checked operation that can be run any number of times, from any thread."""

    name: str
    backend: str
    output: TensorSpec
    window: Window  # the whole output

    def __init__(
        self, name: str, inputs: Inputs, adapter: Adapter, shape: Shape, backend: str | None
    ) -> None:
        self.name, self.output = name, spec_of(adapter, shape)
        self.window = Window((0, size) for size in shape)
        self._adapter, self._inputs = adapter, dict(inputs)
        self._specs = {
            key: (own, tuple(tensor.shape)) for key, (own, tensor) in _adapted(inputs).items()
        }
        backend = backend or registry.selected.get()
        device = adapter.device_type
        # Specs and host scalars do not say where the output lives, so the back end may.
        is_placed = any(
            not isinstance(tensor, TensorSpec) and (name, key) != ("Fill", "value")
            for key, tensor in inputs.items()
        )
        if backend and device == "cpu" and not is_placed and adapter.dtype.kind not in "OSUT":
            device = registry.started(backend).device
        chosen, _ = registry.find(name, self._backend_for(backend, device), device)
        self.backend, self._device = chosen.name, chosen.device
        self._runs_on: str | None = chosen.name

    def _backend_for(self, name: str | None, device: str) -> str | None:
        return backend_for(name, device, self._adapter.dtype)

    @never_traced
    def run(self, out: Any = None, window: Window | None = None, **inputs: Any) -> Any:
        """Writes `window`, or everything, into `out` or a new tensor, and returns that tensor.

        `inputs` replace the configured ones for this call and must have their specs.
        """
        try:
            return self._run(out, window, inputs)
        except ERRORS as error:
            name_operation(error, self.name)
            raise

    def _run(self, out: Any, window: Any, inputs: Inputs) -> Any:
        expect(inputs, "input", (), tuple(self._inputs))
        tensors = self._tensors(inputs)
        if window is not None:
            window = window if isinstance(window, Window) else Window(window)
            window.validate(self.output.shape)
            if out is None and window.shape != self.output.shape:
                raise ValueError("a window writes part of the output; pass out= to hold the whole")
        if out is None:
            target = self._home(tensors)
            handle, view = target.allocate(self.output.shape)
            self._write(target, view, window, tensors)
            return target.finish(handle)
        target, array = adapt_target(out)
        check_target(target, self._adapter, any_device=True)
        check_out_shape(tuple(array.shape), self.output.shape)
        _refuse_gradient(target, array, "out")
        view = target.writable_view(array)
        if window is not None and self.name not in VALUE_KERNELS:
            check_out_strides(view)
        self._write(target, view, window, tensors)
        target.mark_written(array)
        return out

    def _tensors(self, inputs: Inputs) -> dict[str, tuple[Adapter, Any]]:
        given = {**self._inputs, **inputs}
        for key, tensor in inputs.items():
            if type(tensor) is str and (dtype := self._specs[key][0].dtype).kind == "T":
                given[key] = np.array(tensor, dtype)
        tensors = _adapted(given)
        for key, (adapter, tensor) in tensors.items():
            configured, shape = self._specs[key]
            if not adapter.holds_same_elements(configured) or tuple(tensor.shape) != shape:
                raise (ValueError if adapter.element == configured.element else TypeError)(
                    f"{key} is {adapter.describe()} of shape {tuple(tensor.shape)} but the kernel "
                    "was "
                    f"configured for {configured.describe()} of shape {shape}; configure it again"
                )
        return tensors

    def _home(self, tensors: Tensors) -> Adapter:
        """The adapter of a new output: that of this run's first tensor on the kernel's device."""
        for adapter, _ in tensors.values():
            if adapter.device_type == self._device and adapter.holds_same_elements(self._adapter):
                return adapter
        return adapter_on(self._device, self._adapter)

    def _view(self, key: str, tensors: Tensors, target: Adapter) -> View:
        adapter, tensor = tensors[key]
        if isinstance(tensor, TensorSpec):
            raise ValueError(
                f"{key} was configured from a TensorSpec; pass the tensor as run({key}=...)"
            )
        _refuse_gradient(adapter, tensor, key)
        is_host_scalar = adapter.device_type == "cpu" and not len(tensor.shape)
        if adapter.device != target.device and not is_host_scalar:
            raise ValueError(
                f"{key} is on {adapter.device} but the output is on {target.device}; move one of "
                "them"
            )
        return adapter.view(tensor)

    def _write(self, target: Adapter, out: View, window: Window | None, tensors: Tensors) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self.name} kernel on {self.backend}: {self.output}>"


def _adapted(inputs: Inputs) -> dict[str, tuple[Adapter, Any]]:
    return {key: adapt_input(tensor) for key, tensor in inputs.items()}


def _refuse_gradient(adapter: Adapter, tensor: Any, key: str) -> None:
    if adapter.defers(tensor):
        raise ValueError(
            f"{key} requires a gradient, which kernels do not record; use the array functions or "
            "torch.no_grad()"
        )
