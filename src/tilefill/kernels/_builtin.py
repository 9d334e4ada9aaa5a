"""The built-in operations, as configured kernels."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._libraries.numpy import NumpyAdapter
from .._plan import rules
from .._run import registry
from .._run.execute import create, write
from .._run.job import Job
from .._tilefill_native import run_plain
from .._values.memory import making_room
from .._values.views import View, window_of
from ._kernel import Kernel, Run, Tensors
from ._operations import OPERATIONS, SIZE_RANKS, Inputs, index_tensor
from ._spec import TensorSpec, spec_of


class PlanKernel(Kernel):
    @making_room
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        self._operation = operation = OPERATIONS[name](inputs, attrs)
        self._adapter, self._recipe = operation.adapter, (rules.given, (operation.plan,))
        self.output = spec_of(operation.adapter, operation.plan.shape)
        self._sizes = {key: index_tensor(inputs, key).copy() for key in inputs if key in SIZE_RANKS}
        tensors = {key: tensor for key, tensor in inputs.items() if key not in SIZE_RANKS}
        if operation.constant is not None:
            tensors.pop("constant_value", None)
        super().__init__(name, tensors, attrs, backend)
        if "shape" in attrs:  # as with the other sizes, the caller's list may change later
            attrs = {**attrs, "shape": self.output.shape}
        self._configuration = {**inputs, **self._sizes}, dict(attrs)

        # For the fast path: the operands as far as they are known now, and the source's spec.
        self._source_key = "value" if name == "Fill" else "input"
        if operation.value is not None:
            self._source_key = ""
        self._source = _as_array(tensors.get(self._source_key, operation.value))
        self._constant = _as_array(tensors.get("constant_value", operation.constant))
        shape = self._specs[self._source_key][1] if self._source_key else ()
        self._flattens = len(shape) > len(self.output.shape)
        is_plain = type(self._adapter) is NumpyAdapter and self._device == "cpu"
        self._plain_spec = (shape, self._adapter.dtype) if is_plain and not self._flattens else None

    def _choice(self, backend: str | None) -> tuple[str | None, str]:
        # The other tensors are scalars, which may be on the host wherever the output is.
        device = self._device_for(backend, [x for key, x in self._inputs.items() if key == "input"])
        return registry.backend_for(backend, device, self._adapter.dtype), device

    def _run_plain(self, out: Any, inputs: Inputs) -> Any:
        source = self._source
        if inputs:
            source = inputs.get(self._source_key) if len(inputs) == 1 else None
        if type(source) is not np.ndarray or (source.shape, source.dtype) != self._plain_spec:
            return None
        counts = self._operation.counts
        return run_plain(self._recipe, source, self._constant, counts, out, self.backend, None)

    def _tensors(self, inputs: Inputs) -> Tensors:
        for key in inputs.keys() & self._sizes.keys():
            if not np.array_equal(index_tensor(inputs, key), self._sizes[key]):
                raise ValueError(f"{key} differs from the configured one; configure it again")
        tensors = super()._tensors({key: inputs[key] for key in inputs if key not in self._sizes})
        if self._flattens and not isinstance(tensors["input"][1], TensorSpec):
            adapter, tensor = tensors["input"]
            return {"input": (adapter, adapter.flatten(tensor))}
        return tensors

    def _write(self, run: Run, out: View | None) -> Any:
        plan, _, source, constant, counts = self._operation
        source = self._view(self._source_key, run) if source is None else source
        padding = self._view("constant_value", run) if "constant_value" in run.tensors else constant
        job = Job(self._recipe, run.target, source, padding, counts, backend=run.backend)
        if out is None:
            return create(job)
        if run.window is None:
            write(job, out)
        elif 0 not in run.window.shape:
            recipe = rules.given, (plan.window(run.window.bounds),)
            write(replace(job, recipe=recipe), window_of(out, run.window.bounds))


def _as_array(tensor: Any) -> Any:
    return np.asarray(tensor) if isinstance(tensor, (np.generic, bool, int, float)) else tensor
