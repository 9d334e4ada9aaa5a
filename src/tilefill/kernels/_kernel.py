"""What all configured kernels do: check tensors against their specs, allocate, write."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from sys import modules
from typing import Any, NamedTuple

import numpy as np

from .._errors import ERRORS, add_name, named
from .._libraries import COMPILER, is_compiling, never_traced
from .._libraries.creation import adapter_on
from .._libraries.lookup import adapt, adapt_target
from .._run import registry
from .._run.adapter import Adapter
from .._run.checks import check_out_shape, check_out_strides, check_target
from .._tilefill_native import Bound, address_of
from .._values.views import View, window_of
from ._definition import Inputs, expect
from ._spec import TensorSpec, adapt_input
from ._window import Window

Tensors = Mapping[str, tuple[Adapter, Any]]
Views = Mapping[str, View]
# Inputs that are read through a new array, which `bind` may keep as it cannot go stale.
_STEADY = (int, float, complex, str, bytes, np.number, np.bool_, np.ndarray)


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
    _adapter: Adapter  # of the output
    _native: Any = None  # its native.Draft, if it has one
    _configuration: tuple[Inputs, Inputs]  # the inputs and attrs that make this kernel again

    def __init__(self, name: str, inputs: Inputs, attrs: Inputs, backend: str | None) -> None:
        """A subclass first sets `_adapter` and `output`, and leaves only tensors in `inputs`."""
        self.name, self._inputs, self._attrs = name, dict(inputs), dict(attrs)
        self._configuration = self._inputs, self._attrs
        self._specs = {key: (own, tuple(x.shape)) for key, (own, x) in _adapted(inputs).items()}
        if not hasattr(self, "backend"):  # an unpickled kernel has one
            chosen, _ = registry.find(*self._choice(backend or registry.selected.get()))
            self.backend, self._device = chosen.name, chosen.device

    @cached_property
    def window(self) -> Window:
        """The whole output."""
        return Window((0, size) for size in self.output.shape)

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
            is_usual = window is None or type(window) is Window
            if is_usual and not (COMPILER in modules and is_compiling()) and self._native:
                bounds = None if window is None else window._bounds
                if (result := self._native.run(out, bounds, inputs)) is not None:
                    return result
            return self._run(out, window, inputs, self.backend)
        except ERRORS as error:
            add_name(error, self.name)
            raise

    def bind(self, out: Any, window: Window | None = None, **inputs: Any) -> Callable[[], Any]:
        """Makes the checks of `run` now, and returns a function of no arguments that does the rest.

        Each call reads what the inputs hold then, writes `out` and returns it. The function keeps
        its tensors alive, and raises ValueError if one of them no longer fits.
        """
        return named(self.name, self._bind, out, window, inputs)

    @never_traced
    def _run(self, out: Any, window: Any, inputs: Inputs, backend: str | None) -> Any:
        tensors, window = self._tensors(inputs), self._checked(window)
        if out is None:
            if window is not None and window.shape != self.output.shape:
                raise ValueError("a window writes part of the output; pass out= to hold the whole")
            run = Run(self._home(tensors), None, tensors, backend)
            return self._create(run, self._views(run))
        target, array, part = self._target(out, window)
        run = Run(target, window, tensors, backend)
        views = self._views(run)
        if window is None or 0 not in window.shape:
            self._write(run, views, part)
        target.mark_written(array)
        return out

    @never_traced
    def _bind(self, out: Any, window: Any, inputs: Inputs) -> Callable[[], Any]:
        tensors, window = self._tensors(inputs), self._checked(window)
        target, array, part = self._target(out, window)
        run = Run(target, window, tensors, self.backend)
        views = self._views(run)
        if window is not None and 0 in window.shape:
            return lambda: out
        # Nothing would tell us if memory that an object only lent has moved, and a copy goes stale.
        given, again = {**self._inputs, **inputs}, self._views(run)
        is_steady = array is out and all(
            (tensors[key][1] is given[key] or isinstance(given[key], _STEADY))
            and _address(view) == _address(again[key])
            for key, view in views.items()
        )
        if not is_steady:
            return partial(self.run, out, window, **inputs)
        watched = {"out": out, **{key: tensors[key][1] for key in views}}
        places = {key: _place(tensor, key) for key, tensor in watched.items()}

        def step() -> Any:
            for key, tensor in watched.items():
                if _place(tensor, key) != places[key]:
                    raise ValueError(
                        f"{key} was resized or otherwise changed after bind; bind again"
                    )
            target.check_writable(out)
            self._write(run, views, part)
            target.mark_written(out)
            return out

        general = never_traced(partial(named, self.name, step))
        if not self._native:
            return general
        bounds = None if window is None else window.bounds
        return Bound(self._native, out, bounds, inputs, general).run

    def _checked(self, window: Any) -> Window | None:
        if window is None:
            return None
        checked = window if isinstance(window, Window) else Window(window)
        checked.validate(self.output.shape)
        return checked

    def _target(self, out: Any, window: Window | None) -> tuple[Adapter, Any, View]:
        """As `adapt_target`, with a view of the part to write."""
        target, array = adapt_target(out)
        check_target(target, self._adapter, any_device=True)
        check_out_shape(tuple(array.shape), self.output.shape)
        view = _view_without_gradient(target, array, "out")
        if not self._may_overlap_itself():
            check_out_strides(view)
        return target, array, view if window is None else window_of(view, window.bounds)

    def _tensors(self, inputs: Inputs) -> Tensors:
        expect(inputs, "input", known := tuple(self._inputs), optional=known)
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
        return adapter_on(self._device, self._adapter).variant()  # which asks about tracers anew

    def _views(self, run: Run) -> Views:
        """Views of the inputs that the kernel reads."""
        return {key: self._view(key, run) for key in run.tensors}

    def _view(
        self, key: str, run: Run, *, flattened: bool = False, is_scalar: bool = False
    ) -> View:
        adapter, tensor = run.tensors[key]
        if isinstance(tensor, TensorSpec):
            raise ValueError(f"{key} was configured from a TensorSpec; pass it as run({key}=...)")
        is_host_scalar = adapter.device_type == "cpu" and (is_scalar or not len(tensor.shape))
        if adapter.device != run.target.device and not is_host_scalar:
            problem = f"{key} is on {adapter.device} but the output is on {run.target.device}"
            raise ValueError(f"{problem}; move one of them")
        tensor = adapter.flatten(tensor) if flattened else tensor
        return _view_without_gradient(adapter, tensor, key)

    def _device_for(self, backend: str | None, tensors: Iterable[Any]) -> str:
        """If all `tensors` are specs, nothing says where the output lives, so `backend` may."""
        device = self._adapter.device_type
        is_placed = device != "cpu" or not all(isinstance(x, TensorSpec) for x in tensors)
        if backend is None or is_placed or self._adapter.dtype.kind in "OSUT":
            return device
        return registry.started(backend).device

    def _choice(self, backend: str | None) -> tuple[str, str | None, str]:
        """The kernel, the back end and the type of device to ask the registry for."""
        return self.name, backend, self._device_for(backend, self._inputs.values())

    def _may_overlap_itself(self) -> bool:
        """Whether `out` may overlap itself, as it can if one value is written everywhere."""
        return False

    def _create(self, run: Run, views: Views) -> Any:
        handle, view = run.target.allocate(self.output.shape)
        self._write(run, views, view)
        return run.target.finish(handle)

    def _write(self, run: Run, views: Views, out: View) -> None:
        """`out` is just the part to write."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self.name} kernel on {self.backend}: {self.output}>"


def _adapted(inputs: Inputs) -> dict[str, tuple[Adapter, Any]]:
    return {key: adapt_input(tensor) for key, tensor in inputs.items()}


def _view_without_gradient(adapter: Adapter, tensor: Any, key: str) -> View:
    view = adapter.view(tensor)  # first, as only a tensor with memory can be asked for its tangent
    _refuse_gradient(adapter, tensor, key)
    return view


def _refuse_gradient(adapter: Adapter, tensor: Any, key: str) -> None:
    if adapter.needs_gradient(tensor):
        raise ValueError(
            f"{key} requires a gradient, which kernels do not record; "
            "use the array functions, or turn gradients off"
        )
    if adapter.has_tangent(tensor):
        raise ValueError(
            f"{key} has a forward-mode gradient, which kernels do not carry; "
            "use the array functions, or detach it"
        )


def _address(view: View) -> int:
    """An empty tensor has none, and gets a new array for each view."""
    return 0 if 0 in view.shape else address_of(view)


def _place(given: Any, key: str) -> tuple[Any, ...] | None:
    """All that must stay as it is for a bound kernel, or None if the memory has gone."""
    adapter, tensor = adapt(given)
    try:
        view = adapter.view(tensor)
    except ValueError:
        return None
    _refuse_gradient(adapter, tensor, key)
    is_locked = key == "out" and isinstance(view, np.ndarray) and not view.flags.writeable
    return _address(view), view.shape, view.strides, adapter.dtype, adapter.meaning, is_locked
