"""Operations that users register, as configured kernels."""

from __future__ import annotations

from typing import Any

from .. import _registry as registry
from .._arrays.base import Adapter
from .._arrays.creation import adapter_for
from .._dispatch import (
    Call,
    check_out_strides,
    run_kernel_function,
)
from .._operands import View, window_of
from .._running import copy_of
from ._kernel import Kernel, Tensors
from ._operations import Inputs
from ._spec import TensorSpec, adapt_input, spec_of
from ._window import Window


class CustomKernel(Kernel):
    """An operation that someone else registered."""

    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        tensor: Any
        first, tensor = adapt_input(next(iter(inputs.values()))) if inputs else (None, None)
        backend = backend or registry.selected.get()
        is_placed = first is not None and not isinstance(tensor, TensorSpec)
        device = (
            first.device_type if first and is_placed else registry.started(backend or "cpu").device
        )
        infer = registry.find(name, backend, device)[1].infer
        spec = infer(inputs, attrs) if infer else spec_of(first, tensor.shape) if first else None
        if not isinstance(spec, TensorSpec):
            raise TypeError(
                "the output's spec is unknown; register the kernel with an infer= that returns a "
                "TensorSpec"
            )
        adapter = adapter_for(
            spec.dtype, tensor if is_placed else None, quantization=spec.quantization
        )
        self._attrs = dict(attrs)
        super().__init__(name, inputs, adapter, spec.shape, backend)

    def _backend_for(self, name: str | None, device: str) -> str | None:
        """Strings too: only the back end that it was registered for has this kernel."""
        return name

    def _write(self, target: Adapter, out: View, window: Window | None, tensors: Tensors) -> None:
        backend, kernel = registry.find(self.name, self._runs_on, target.device_type)
        window = self.window if window is None else window
        check_out_strides(out)
        if 0 not in window.shape:
            out = window_of(out, window.bounds)
            views = {
                key: copy_of(self._view(key, tensors, target), tensors[key][0], out, None)
                for key in tensors
            }
            run_kernel_function(
                kernel.func, Call(self.name, views, self._attrs, out, None, window, backend.context)
            )
