"""The built-in operations, as configured kernels and as single runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._libraries.numpy import NumpyAdapter
from .._plan import rules
from .._run import registry
from .._run.adapter import Adapter
from .._run.calls import VALUE_KERNELS
from .._run.execute import create, write, writer
from .._run.job import Job
from .._tilefill_native import Program, run_plain
from .._values.memory import making_room
from .._values.views import View, as_scalar, window_of
from ._definition import Definition, Inputs, Operation, index_tensor
from ._kernel import Kernel, Run, Tensors, Views
from ._onnx import ONNX_OPERATIONS
from ._operations import FILL_FROM_ATTRS, OPERATIONS
from ._spec import spec_of
from ._window import Window

_DEFINITIONS = OPERATIONS | ONNX_OPERATIONS


def is_built_in(name: str, backend: str | None) -> bool:
    """An operation that someone registered under one of ONNX's names stays theirs."""
    return name in OPERATIONS or (name in ONNX_OPERATIONS and not registry.offers(name, backend))


def _definition(name: str, inputs: Inputs) -> Definition:
    return FILL_FROM_ATTRS if name == "Fill" and not inputs else _DEFINITIONS[name]


@making_room
def run_once(name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> Any:
    """The fast path needs no plan and no spec, which are most of what configuring costs."""
    definition = _definition(name, inputs)
    inputs = definition.read(inputs, attrs)
    operation = definition.rule(inputs, attrs)
    _, adapter, (_, own, tensor), padding, *_ = operation
    source = own.open(tensor)
    constant = padding and padding.adapter.open(padding.tensor)
    is_open = source is not None and (constant is not None or padding is None)
    if is_open and adapter.device_type == "cpu" and not adapter.is_opaque:
        recipe, counts = operation.recipe, operation.counts
        source, allocate = _shaped(operation, source), _allocator(adapter)
        handle = run_plain(recipe, source, constant, counts, None, backend, allocate, None)
        if handle is not None:
            return adapter.finish(handle)
    # Not on kernel.backend: another thread may remove the one that priority has just chosen.
    return PlanKernel(name, inputs, attrs, backend)._run(None, None, {}, backend)


def _shaped(operation: Operation, source: Any) -> Any:
    """A source on the host, as the recipe sees it. None if that would take a copy."""
    if operation.flattens:
        return source.ravel() if source.flags.c_contiguous else None
    return window_of(source, operation.crop) if operation.crop else source


def _allocator(adapter: Adapter) -> Any:
    return None if type(adapter) is NumpyAdapter else adapter.allocate


class PlanKernel(Kernel):
    @making_room
    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        self._definition = definition = _definition(name, inputs)
        given, inputs = inputs, definition.read(inputs, attrs)
        self._operation = operation = definition.rule(inputs, attrs)
        self._plan = plan = operation.plan
        self._adapter, self._runs_on = operation.adapter, plan.kernel
        self._recipe = rules.given, (plan,)
        self.output = spec_of(operation.adapter, plan.shape)
        self._sizes = {key: inputs[key].copy() for key in definition.sizes if key in inputs}
        keys = [key for key in definition.tensors if key in inputs]
        if operation.constant and not operation.constant.key and "constant_value" in keys:
            keys.remove("constant_value")  # it was cast, once and for all
        is_unpickled = hasattr(self, "backend")
        super().__init__(name, {key: inputs[key] for key in keys}, attrs, backend)
        if not is_unpickled:
            self._consult_infer(given, attrs)
        # As with the sizes, the caller's arrays and lists may change later.
        attrs = {key: x.copy() if isinstance(x, np.ndarray) else x for key, x in attrs.items()}
        if "shape" in attrs:
            attrs["shape"] = self.output.shape
        self._configuration = {**inputs, **self._sizes}, attrs

        # For the fast path: the tensors that are read, and the adapters that runs have shown.
        operands = [operand for operand in (operation.source, operation.constant) if operand]
        self._read = {key: inputs[key] for key, _, _ in operands if key}
        self._adapters: dict[type, Adapter] = {}
        self._learn(self._read, {key: (own, tensor) for key, own, tensor in operands})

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

    def _learn(self, given: Inputs, tensors: Tensors) -> None:
        for key, tensor in given.items():
            adapter = tensors[key][0] if key in tensors else None
            if adapter and adapter.device_type == "cpu" and not adapter.is_opaque:
                if adapter.holds_same_elements(self._adapter) and len(self._adapters) < 64:
                    self._adapters[type(tensor)] = adapter

    def _run_plain(self, out: Any, window: Window | None, inputs: Inputs) -> Any:
        operation, adapters = self._operation, self._adapters
        _, home, (source_key, _, source), padding, counts, flattens, crop = operation
        constant = padding and padding.tensor
        for key, tensor in ({**self._read, **inputs} if inputs else self._read).items():
            if key not in self._specs:
                if not self._is_as_configured(key, tensor):
                    return None
                continue
            adapter = adapters.get(type(tensor))
            view = adapter and adapter.open(tensor)
            if adapter is None or view is None or view.shape != self._specs[key][1]:
                return None
            if key == "constant_value":
                constant = view if padding else None
            else:
                home, source = adapter, view if source_key else source
        if flattens or crop:
            source = _shaped(operation, source)
        recipe, backend = self._recipe, self.backend
        if out is None:
            if window is not None or home.device_type != "cpu" or home.is_opaque:
                return None
            made = run_plain(
                recipe, source, constant, counts, None, backend, _allocator(home), None
            )
            return None if made is None else home.finish(made)
        target = adapters.get(type(out))
        view = target and target.open(out, True)
        if target is None or view is None or not (window is None or type(window) is Window):
            return None
        bounds = None if window is None else window._bounds
        if run_plain(recipe, source, constant, counts, view, backend, None, bounds) is None:
            return None
        if view is not out:
            target.mark_written(out)
        return out

    def _is_as_configured(self, key: str, given: Any) -> bool:
        """For an input that runs cannot replace."""
        if key not in self._sizes:
            return given is None and key in self._definition.omissible
        values, sizes = index_tensor(given, key, self._definition.sizes[key]), self._sizes[key]
        if values.dtype is sizes.dtype:
            return values.shape == sizes.shape and values.tobytes() == sizes.tobytes()
        return np.array_equal(values, sizes)

    def _tensors(self, inputs: Inputs) -> Tensors:
        tensors = {}
        for key, given in inputs.items():
            if key in self._specs or not self._is_as_configured(key, given):
                if key in self._sizes:
                    raise ValueError(f"{key} differs from the configured one; configure it again")
                tensors[key] = given
        return super()._tensors(tensors)

    def _views(self, run: Run) -> Views:
        operation, views = self._operation, {}
        if key := operation.source.key:
            view = self._view(key, run, flattened=operation.flattens)
            views[key] = window_of(view, operation.crop) if operation.crop else view
        if operation.constant and (key := operation.constant.key):
            views[key] = as_scalar(self._view(key, run, is_scalar=True))
        return views

    def _job(self, run: Run, views: Views) -> Job:
        _, _, (key, _, kept), padding, counts, *_ = self._operation
        constant: NDArray[Any] | View | None = padding and views.get(padding.key, padding.tensor)
        recipe = self._recipe
        if run.window is not None:
            recipe = rules.given, (self._plan.window(run.window.bounds),)
        return Job(recipe, run.target, views.get(key, kept), constant, counts, backend=run.backend)

    def _may_overlap_itself(self) -> bool:
        return self._runs_on in VALUE_KERNELS

    def _create(self, run: Run, views: Views) -> Any:
        return create(self._job(run, views))

    def _write(self, run: Run, views: Views, out: View) -> None:
        write(self._job(run, views), out)

    def _writer(self, run: Run, views: Views, out: View) -> Callable[[], object]:
        step = writer(self._job(run, views), out)
        is_native = isinstance(step, partial) and isinstance(step.func, Program)
        return step if is_native else self._guarded(step)
