"""Back ends, the kernels registered for them, and which one serves a call."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from .. import _tilefill_native as native
from .._errors import BackendUnavailableError
from .calls import BUILT_IN, ONNX_RULES

DEVICE_TYPES = ["cpu", "cuda", "sycl"]  # and those that are registered
BY_NAME_ONLY = float("-inf")  # the priority of a back end that `register` created
Hook = Callable[[Any], object]


class Backend:
    def __init__(
        self, name: str, device: str, priority: float, start: Callable[[], Any] | None = None
    ) -> None:
        self.name, self.device, self.priority, self.start = name, device, priority, start
        self.started = False
        self.context: Any = None
        self.failure: str | None = None


class Registration(NamedTuple):
    """A kernel as it was registered."""

    name: str
    backend: str
    func: Callable[[Any], object]
    setup: Hook | None = None
    dispose: Hook | None = None
    infer: Callable[[Mapping[str, Any], Mapping[str, Any]], Any] | None = None


selected: ContextVar[str | None] = ContextVar("tilefill_backend", default=None)
CACHE_SIZE = 1024


def _new_cells() -> Any:
    """A function from a key to its own list, which is empty if the key was not used lately."""
    return functools.lru_cache(CACHE_SIZE)(lambda key: [])


# Whatever was derived from the registry is kept here. A change swaps in a new one, so a thread that
# is still planning from the old state stores its result where nobody looks.
cell_for = _new_cells()

# Held throughout a change, and while a hook runs. Finding a kernel that is ready does not take it.
_lock = threading.RLock()  # hooks may register kernels
_backends: dict[str, Backend] = {}  # highest priority first
_kernels: dict[tuple[str, str], Registration] = {}
_set_up: dict[tuple[str, str], tuple[Backend, Registration]] = {}  # whose setup hook has run


def _changed() -> None:
    global cell_for
    cell_for = _new_cells()
    native.forget_registry()


def _retire(registration: Registration | None) -> None:
    if registration is not None and (registration.name, registration.backend) in _set_up:
        backend, _ = _set_up.pop((registration.name, registration.backend))
        if registration.dispose:
            registration.dispose(backend.context)


def register(
    name: str,
    backend: str,
    func: Callable[[Any], object],
    setup: Hook | None = None,
    dispose: Hook | None = None,
    *,
    infer: Callable[[Mapping[str, Any], Mapping[str, Any]], Any] | None = None,
) -> None:
    """Adds or replaces the kernel `name` of a back end. `func(call)` writes `call.out`.

    `setup(context)` runs before the kernel's first use, and `dispose(context)` when a kernel that
    was used is replaced or removed. `infer(inputs, attrs)` checks the inputs at `configure` and
    returns the output's TensorSpec, which for a built-in name must be the built-in one. Without
    it, a new operation's output is like its first input. An unknown back end is created, for the
    host, to be selected by name.
    """
    functions = [func, *(hook for hook in (setup, dispose, infer) if hook is not None)]
    if not (isinstance(name, str) and isinstance(backend, str) and all(map(callable, functions))):
        given = f"{name!r}, {backend!r}, {func!r}"
        raise TypeError(f"register: pass a kernel name, a back end name and functions, got {given}")
    if name in ONNX_RULES:
        raise ValueError(
            f"register: {name!r} is a built-in rule, which runs on {ONNX_RULES[name]}; "
            "register that, or give a new operation a name of its own"
        )
    with _lock:
        _backends.setdefault(backend, Backend(backend, "cpu", BY_NAME_ONLY))
        replaced = _kernels.get((name, backend))
        _kernels[name, backend] = Registration(name, backend, func, setup, dispose, infer)
        _changed()
        _retire(replaced)


def unregister(name: str, backend: str) -> None:
    """Removes a kernel."""
    with _lock:
        removed = _kernels.pop((name, backend), None)
        if removed is None:
            raise ValueError(
                f"unregister: back end {backend!r} has no kernel {name!r}; see for_backend()"
            )
        _changed()
        _retire(removed)


def get(name: str, backend: str) -> Registration | None:
    """The kernel's registration, or None."""
    return _kernels.get((name, backend))


def for_backend(backend: str) -> list[Registration]:
    """A back end's kernels, in the order in which they were registered."""
    return [kernel for kernel in list(_kernels.values()) if kernel.backend == backend]


def register_backend(
    name: str,
    start: Callable[[], Any] | None = None,
    *,
    priority: float = 1,
    device: str = "cpu",
    kernels_from: str | None = None,
) -> None:
    """Adds a back end. `start()` runs at its first use and returns the context for its kernels.

    `kernels_from` copies another back end's kernels as a starting point. A kernel that it lacks
    is left to the next back end in priority, unless this one was asked for by name.
    """
    global _backends
    can_start = start is None or callable(start)
    if not (isinstance(name, str) and isinstance(priority, (int, float)) and can_start):
        given = f"{name!r}, {start!r}, {priority!r}"
        raise TypeError(f"register_backend: pass a name, a function and a number, got {given}")
    if device not in DEVICE_TYPES:
        raise ValueError(
            f"register_backend: device must be one of {', '.join(DEVICE_TYPES)}, got {device!r}; "
            "call register_device first for a new one"
        )
    with _lock:
        if name in _backends and _backends[name].priority != BY_NAME_ONLY:
            raise ValueError(f"register_backend: {name!r} exists; call unregister_backend first")
        copied = for_backend(_known(kernels_from).name) if kernels_from else []
        copies = {(kernel.name, name): kernel._replace(backend=name) for kernel in copied}
        _kernels.update(copies | _kernels)  # in one step, as other threads may be listing them
        known = _backends | {name: Backend(name, device, priority, start)}
        _backends = dict(sorted(known.items(), key=lambda item: -item[1].priority))
        _changed()


def unregister_backend(name: str) -> None:
    """Removes a back end and its kernels."""
    global _kernels
    with _lock, contextlib.ExitStack() as hooks:  # all hooks run at the end, even if one raises
        del _backends[_known(name).name]
        for kernel in reversed(for_backend(name)):
            hooks.callback(_retire, kernel)
        _kernels = {key: kernel for key, kernel in _kernels.items() if kernel.backend != name}
        _changed()


def backends() -> list[str]:
    """The names of the back ends, highest priority first."""
    return list(_backends)


def _known(name: str) -> Backend:
    backend = _backends.get(name) if isinstance(name, str) else None
    if backend is None:
        raise ValueError(f"there is no back end {name!r}; choose one of {', '.join(backends())}")
    return backend


def started(name: str) -> Backend:
    backend = _known(name)
    if not backend.started:
        with _lock:
            if not backend.started and backend.failure is None:
                try:
                    backend.context = backend.start() if backend.start else None
                    backend.started = True
                except Exception as error:
                    backend.failure = str(error) or type(error).__name__
    if backend.failure is not None:
        raise BackendUnavailableError(f"the back end {name!r} is unavailable: {backend.failure}")
    return backend


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Within the block, calls in this thread or task use the back end `name`.

    Raises ValueError if there is no such back end, or if it cannot start.
    """
    token = selected.set(started(name).name)
    try:
        yield
    finally:
        selected.reset(token)


def backend_for(name: str | None, device: str, dtype: np.dtype[Any]) -> str | None:
    """The back end to ask for: `name`, unless these elements cannot go there."""
    if name is not None and started(name).device != device and dtype.kind in "SU":
        name = None
    # Counted references and string cells cannot be copied as bytes.
    return "numpy" if dtype.hasobject else name


def find(kernel: str, backend: str | None, device: str) -> tuple[Backend, Registration]:
    """The back end that serves a call, and its kernel with the setup hook run."""
    for candidate in _candidates(backend, device):
        registration = get(kernel, candidate.name)
        owner, ready = _set_up.get((kernel, candidate.name), (None, None))
        if owner is candidate and ready and ready is registration:
            return candidate, ready
        if registration and candidate.failure is None:
            break
    with _lock:  # a hook has to run, or this is an error, or a change is under way
        chosen = _by_priority(kernel, device) if backend is None else _by_name(backend, device)
        return chosen, _ready_kernel(kernel, chosen)


def _is_built_in(kernel: str, backend: str | None) -> bool:
    """Whether the native core serves a call on the host, and no function has to see it first."""
    try:
        if backend is not None and started(backend).device != "cpu":
            return False
        _, found = find(kernel, backend, "cpu")
    except ValueError:
        return False  # the general path then words the error
    return found.func is BUILT_IN["cpu"] and found.infer is None


def _candidates(name: str | None, device: str) -> list[Backend]:
    """The back ends that a call may go to, in the order in which it tries them."""
    serving = [backend for backend in list(_backends.values()) if backend.device == device]
    if name is not None:
        return [backend for backend in serving if backend.name == name]
    return [backend for backend in serving if backend.priority != BY_NAME_ONLY] or serving


def _by_name(name: str, device: str) -> Backend:
    backend = started(name)
    if backend.device != device:
        raise BackendUnavailableError(
            f"the back end {name!r} serves {backend.device} arrays, and these are on {device}; "
            "move them or choose another back end"
        )
    return backend


def _by_priority(kernel: str, device: str) -> Backend:
    """The first that has the kernel and starts, or else one that can say which kernels it has."""
    candidates, failures = _candidates(None, device), []
    for candidate in [each for each in candidates if get(kernel, each.name)] or candidates:
        try:
            return started(candidate.name)
        except BackendUnavailableError as error:
            failures.append(str(error))
    advice = "register one" if device in DEVICE_TYPES else "move the arrays to the CPU"
    problem = "; ".join(failures) or f"no back end serves {device}; {advice}"
    raise BackendUnavailableError(problem)


def _ready_kernel(name: str, backend: Backend) -> Registration:
    kernel = get(name, backend.name)
    if kernel is None:
        names = ", ".join(known.name for known in for_backend(backend.name))
        raise ValueError(
            f"the back end {backend.name!r} has no kernel {name!r} (it has: {names}); "
            "register one or choose another back end"
        )
    if kernel.setup and (name, backend.name) not in _set_up:
        kernel.setup(backend.context)
    _set_up[name, backend.name] = backend, kernel
    return kernel


def _reset_lock() -> None:
    """For a forked child, where the thread that held the lock no longer exists."""
    global _lock
    _lock = threading.RLock()


native.connect(selected_backend=selected, is_built_in=_is_built_in)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_lock)
