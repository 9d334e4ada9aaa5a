"""Operations that users register, as configured kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import named
from .._libraries.creation import adapter_for
from .._libraries.lookup import is_library_array
from .._plan.layout import MAX_AXES
from .._run import registry
from .._run.calls import Call, call_kernel
from .._run.execute import copy_of
from .._tilefill_native import check_in_place, may_overlap
from .._values.reading import is_array
from .._values.views import View
from ._definition import Inputs
from ._kernel import Kernel, Run, Tensors, Views
from ._spec import TensorSpec, adapt_input, spec_of
from ._window import Window


class CustomKernel(Kernel):
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        backend, spec, like = backend or registry.selected.get(), None, None
        is_unpickled = hasattr(self, "output")
        if not is_unpickled:
            _refuse_taken_names(inputs)
            _refuse_lists_of_tensors(inputs)
        if inputs:
            first, tensor = adapt_input(next(iter(inputs.values())))
            spec = spec_of(first, tensor.shape)
            like = None if isinstance(tensor, TensorSpec) else tensor
        if is_unpickled:
            spec = self.output
        elif infer := _find(name, inputs, backend).infer:
            spec = infer(inputs, attrs)
        if not isinstance(spec, TensorSpec):
            advice = "register the kernel with an infer= that returns a TensorSpec"
            raise TypeError(f"the output's spec is unknown; {advice}")
        self._adapter = adapter_for(spec.dtype, like, quantization=spec.quantization)
        self.output = spec_of(self._adapter, spec.shape)
        super().__init__(name, inputs, attrs, backend)

    def run(self, /, out: Any = None, window: Window | None = None, **inputs: Any) -> Any:
        """As `Kernel.run`. An input may be named `self`, as many of PyTorch's are."""
        return named(self.name, self._run, out, window, inputs, self.backend)

    def bind(self, /, out: Any, window: Window | None = None, **inputs: Any) -> Callable[[], Any]:
        return named(self.name, self._bind, out, window, inputs)

    def _tensors(self, inputs: Inputs) -> Tensors:
        _refuse_lists_of_tensors(inputs)
        return super()._tensors(inputs)

    def _write(self, run: Run, views: Views, out: View) -> None:
        name = run.backend or registry.selected.get()
        backend, kernel = registry.find(self.name, name, run.target.device_type)
        if 0 in out.shape:
            return
        inputs = {
            key: copy_of(view, run.tensors[key][0]) if may_overlap(out, view) else view
            for key, view in views.items()
        }
        check_in_place(out, *inputs.values())
        window = self.window if run.window is None else run.window
        call = Call(self.name, inputs, self._attrs, out, None, window, backend.context)
        call_kernel(kernel.func, call)


def _find(name: str, inputs: Inputs, backend: str | None) -> registry.Registration:
    first = next(iter(inputs.values()), None)
    is_placed = bool(inputs) and not isinstance(first, TensorSpec)
    device = (
        adapt_input(first)[0].device_type
        if is_placed
        else registry.started(backend or "cpu").device
    )
    return registry.find(name, backend, device)[1]


def _refuse_taken_names(inputs: Inputs) -> None:
    for key in inputs.keys() & {"out", "window"}:
        raise ValueError(f"an input cannot be named {key!r}, an argument of run; rename it")


def _refuse_lists_of_tensors(inputs: Inputs) -> None:
    """NumPy would stack them, where an operation such as Concat means several inputs."""
    for key, given in inputs.items():
        if _holds_tensors(given):
            raise TypeError(
                f"{key} is a {type(given).__name__} of tensors, but an input is one tensor; "
                "give each a name of its own, or stack them"
            )


def _holds_tensors(row: Any, depth: int = 0) -> bool:
    is_row = isinstance(row, Sequence) and not (isinstance(row, (str, bytes)) or is_array(row))
    if not (is_row and row and depth < MAX_AXES):
        return False
    samples = {type(entry): entry for entry in row if not isinstance(entry, np.generic)}.values()
    is_tensor = (isinstance(x, TensorSpec) or is_library_array(x) or is_array(x) for x in samples)
    return any(is_tensor) or _holds_tensors(row[0], depth + 1)
