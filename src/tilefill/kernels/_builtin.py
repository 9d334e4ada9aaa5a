"""The built-in operations, as configured kernels."""

from typing import Any

import numpy as np

from .. import _registry as registry
from .. import _tilefill_native as native
from .._arrays.base import Adapter
from .._dispatch import (
    given_plan,
    prepare,
)
from .._memory import making_room
from .._operands import Launch, View, window_of
from .._plan import Shape
from .._running import write
from ._kernel import Kernel, Tensors
from ._operations import OPERATIONS, SHAPE_INPUTS, Inputs, index_tensor
from ._spec import TensorSpec
from ._window import Window

_MOST_LAYOUTS = 8


class PlanKernel(Kernel):
    """A built-in operation."""

    @making_room
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        self._operation = operation = OPERATIONS[name](inputs, attrs)
        self._sizes = {
            key: index_tensor(inputs, key, (0, 1, 2)).copy()
            for key in inputs
            if key in SHAPE_INPUTS
        }
        tensors = {key: tensor for key, tensor in inputs.items() if key not in SHAPE_INPUTS}
        if not isinstance(operation.constant, str):
            tensors.pop("constant_value", None)
        super().__init__(name, tensors, operation.adapter, operation.plan.shape, backend)
        source, constant = operation.source, operation.constant
        self._source_key = source if isinstance(source, str) else ""
        self._source = tensors[source] if isinstance(source, str) else source
        self._constant = tensors[constant] if isinstance(constant, str) else constant
        if isinstance(self._source, (np.generic, bool, int, float)):
            self._source = np.asarray(self._source)
        if isinstance(self._constant, np.generic):
            self._constant = np.asarray(self._constant)
        # Runs on plain NumPy arrays that passed the checks, by layout: the registry's state then,
        # the launch, and the dtypes, whose addresses are part of the layout.
        self._checked: dict[bytes | None, tuple[object, Launch, object]] = {}

    def run(self, out: Any = None, window: Window | None = None, **inputs: Any) -> Any:
        source: Any = self._source
        constant: Any = self._constant
        if inputs:
            source = inputs.get(self._source_key) if len(inputs) == 1 else None
        layouts = native.layouts(out, source, constant) if window is None else None
        state, checked = registry.derived, self._checked.get(layouts)
        if checked is not None and checked[0] is state:
            if out is None:
                out = native.empty(self.output.shape, source.dtype)
            checked[1](out, source, constant, self._operation.counts)
            return out

        result = super().run(out, window, **inputs)
        if (
            layouts
            and source is not None
            and type(result) is np.ndarray
            and not self._flattens(source.shape)
        ):
            arguments = (self._operation.plan,)
            _, launch, is_builtin = prepare(
                given_plan, arguments, "cpu", source, constant, out, self._runs_on
            )
            if len(self._checked) >= _MOST_LAYOUTS:
                self._checked.clear()
            if is_builtin:
                self._checked[layouts] = state, launch, (result.dtype, source.dtype, constant)
        return result

    def _run(self, out: Any, window: Any, inputs: Inputs) -> Any:
        for key in inputs.keys() & self._sizes.keys():
            if not np.array_equal(index_tensor(inputs, key, (0, 1, 2)), self._sizes[key]):
                raise ValueError(
                    f"{key} differs from what the kernel was configured with; configure it again"
                )
        return super()._run(
            out, window, {key: tensor for key, tensor in inputs.items() if key not in self._sizes}
        )

    def _flattens(self, shape: Shape) -> bool:
        return len(shape) > len(self.output.shape)

    def _write(self, target: Adapter, out: View, window: Window | None, tensors: Tensors) -> None:
        plan, _, source, constant, counts = self._operation
        if isinstance(source, str) and self._flattens(tensors[source][1].shape):
            adapter, tensor = tensors[source]
            tensors = {
                source: (
                    adapter,
                    tensor if isinstance(tensor, TensorSpec) else adapter.flatten(tensor),
                )
            }
        source_view = self._view(source, tensors, target) if isinstance(source, str) else source
        constant_view = (
            self._view(constant, tensors, target) if isinstance(constant, str) else constant
        )
        if window is not None:
            if 0 in window.shape:
                return
            plan, out = plan.window(window.bounds), window_of(out, window.bounds)
        write(given_plan, (plan,), target, out, source_view, constant_view, counts, self._runs_on)
