"""The built-in operations, as configured kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from .. import _tilefill_native as native
from .._libraries.lookup import symbol_type
from .._plan import rules
from .._run import registry
from .._run.calls import VALUE_KERNELS
from .._run.execute import create, write
from .._run.job import Job
from .._values.memory import making_room
from .._values.views import View, as_scalar, window_of
from ._definition import Definition, Inputs, index_tensor
from ._kernel import Kernel, Run, Tensors, Views
from ._onnx import ONNX_OPERATIONS
from ._operations import FILL_FROM_ATTRS, OPERATIONS
from ._spec import spec_of


def built_in(name: str, inputs: Inputs) -> Definition | None:
    if name == "Fill" and not inputs:
        return FILL_FROM_ATTRS
    return OPERATIONS.get(name) or ONNX_OPERATIONS.get(name)


class PlanKernel(Kernel):
    @making_room
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        definition = built_in(name, inputs)
        assert definition is not None
        self._definition = definition
        given, inputs = inputs, definition.read(inputs, attrs)
        # The caller's arrays may change later, and a rule keeps those that it is given.
        self._sizes = {key: inputs[key].copy() for key in definition.sizes if key in inputs}
        attrs = {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in attrs.items()}
        inputs |= self._sizes
        self._draft = draft = definition.rule(inputs, attrs)
        self._plan = plan = draft.plan
        if any(map(symbol_type, plan.shape)):
            raise TypeError("the output's shape is traced; run kernels outside any tracer")
        self._adapter, self._runs_on = draft.adapter, plan.kernel
        self.output = spec_of(draft.adapter, plan.shape)
        tensors = {key: inputs[key] for key in definition.tensors if key in inputs}
        if draft.constant and not draft.constant[0]:
            tensors.pop("constant_value", None)  # it was cast, once and for all
        is_unpickled = hasattr(self, "backend")
        super().__init__(name, tensors, attrs, backend)
        if not is_unpickled:
            self._consult_infer(given, attrs)
        if "shape" in attrs:  # which may be a list
            attrs["shape"] = self.output.shape
        self._configuration = inputs, attrs

    def _consult_infer(self, inputs: Inputs, attrs: Inputs) -> None:
        kernel = registry.get(self.name, self.backend)
        spec = kernel.infer(inputs, attrs) if kernel and kernel.infer else None
        if spec is not None and spec != self.output:
            raise ValueError(
                f"the infer= of the back end {self.backend!r} gives {spec}, but this kernel writes "
                f"{self.output}; register another operation under a name of its own"
            )

    def _choice(self, backend: str | None) -> tuple[str, str | None, str]:
        # The other tensors are scalars, which may be on the host wherever the output is.
        placed = [x for key, x in self._inputs.items() if key in ("input", "data")]
        device = self._device_for(backend, placed)
        return self._runs_on, registry.backend_for(backend, device, self._adapter.dtype), device

    @cached_property
    def _native(self) -> native.Draft | None:
        if self._adapter.device_type != "cpu" or self._adapter.is_opaque:
            return None
        omitted = [key for key in self._definition.omissible if key not in self._inputs]
        return native.Draft(self, dict.fromkeys(omitted) | self._sizes)

    def _tensors(self, inputs: Inputs) -> Tensors:
        tensors = {}
        for key, given in inputs.items():
            if key in self._sizes:
                values = index_tensor(given, key, self._definition.sizes[key])
                if not np.array_equal(values, self._sizes[key]):
                    raise ValueError(f"{key} differs from the configured one; configure it again")
            elif given is not None or key in self._inputs or key not in self._definition.omissible:
                tensors[key] = given
        return super()._tensors(tensors)

    def _views(self, run: Run) -> Views:
        draft, views = self._draft, {}
        if key := draft.source[0]:
            view = self._view(key, run, flattened=draft.flattens)
            views[key] = window_of(view, draft.crop) if draft.crop else view
        if draft.constant and (key := draft.constant[0]):
            views[key] = as_scalar(self._view(key, run, is_scalar=True))
        return views

    def _job(self, run: Run, views: Views) -> Job:
        draft = self._draft
        source: Any = views.get(draft.source[0], draft.source[2])
        constant: Any = draft.constant and views.get(draft.constant[0], draft.constant[2])
        plan = self._plan if run.window is None else self._plan.window(run.window.bounds)
        recipe = rules.given, (plan,)
        return Job(recipe, run.target, source, constant, draft.counts, backend=run.backend)

    def _may_overlap_itself(self) -> bool:
        return self._runs_on in VALUE_KERNELS

    def _create(self, run: Run, views: Views) -> Any:
        return create(self._job(run, views))

    def _write(self, run: Run, views: Views, out: View) -> None:
        write(self._job(run, views), out)
