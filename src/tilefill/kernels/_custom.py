"""Operations that users register, as configured kernels."""

from typing import Any

from .._libraries.creation import adapter_for
from .._run import registry
from .._run.calls import Call, call_kernel
from .._run.checks import check_out_strides
from .._run.execute import copy_of
from .._values.views import View, may_overlap, window_of
from ._kernel import Kernel, Run
from ._operations import Inputs
from ._spec import TensorSpec, adapt_input, spec_of


class CustomKernel(Kernel):
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        backend, spec, like, device = backend or registry.selected.get(), None, None, None
        if inputs:
            first, tensor = adapt_input(next(iter(inputs.values())))
            spec = spec_of(first, tensor.shape)
            if not isinstance(tensor, TensorSpec):
                like, device = tensor, first.device_type
        if hasattr(self, "output"):  # it is being unpickled
            spec = self.output
        else:
            device = device or registry.started(backend or "cpu").device
            _, kernel = registry.find(name, backend, device)
            spec = kernel.infer(inputs, attrs) if kernel.infer else spec
        if not isinstance(spec, TensorSpec):
            advice = "register the kernel with an infer= that returns a TensorSpec"
            raise TypeError(f"the output's spec is unknown; {advice}")
        self._adapter = adapter_for(spec.dtype, like, quantization=spec.quantization)
        self.output = spec_of(self._adapter, spec.shape)
        super().__init__(name, inputs, attrs, backend)

    def _write(self, run: Run, out: View | None) -> Any:
        if out is None:
            handle, view = run.target.allocate(self.output.shape)
            self._write(run, view)
            return run.target.finish(handle)
        name = run.backend or registry.selected.get()
        backend, kernel = registry.find(self.name, name, run.target.device_type)
        window = self.window if run.window is None else run.window
        check_out_strides(out)
        if 0 in window.shape:
            return None
        out, views = window_of(out, window.bounds), {}
        for key, (adapter, _) in run.tensors.items():
            view = self._view(key, run)
            views[key] = copy_of(view, adapter) if may_overlap(out, view) else view
        call = Call(self.name, views, self._attrs, out, None, window, backend.context)
        return call_kernel(kernel.func, call)
