"""The fast path of the built-in kernels. What it declines takes the general path."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._libraries.numpy import NumpyAdapter
from .._plan import Plan, Shape, rules
from .._run.adapter import Adapter, Opener
from .._tilefill_native import Counts, Program, run_plain
from .._values.views import window_of
from ._definition import Draft, Inputs, Operand
from ._spec import TensorSpec


class Role(IntEnum):
    SOURCE = 0
    CONSTANT = 1
    UNREAD = 2  # it is only checked, if a run is given it


class Slot(NamedTuple):
    key: str | None  # None for a stored value that the kernel keeps
    held: Any
    shape: Shape
    role: Role


class Setup(NamedTuple):
    """All that native.run_configured knows of a kernel."""

    recipe: rules.Recipe
    backend: str
    dtype: np.dtype[Any]
    counts: Counts | None
    slots: tuple[Slot, ...]  # a new output is like the first, if that is an input
    fixed: dict[str, NDArray[Any] | None]  # the inputs that a run may repeat, but not replace
    reshape: Callable[[NDArray[Any]], NDArray[Any] | None] | None
    openers: dict[type, Opener]  # for the types that the general path has accepted
    home: Opener | None  # for a new output otherwise
    programs: dict[bytes, Program]  # for some of the layouts and windows that runs have had
    adapter: Adapter  # of the output


def set_up(
    draft: Draft, plan: Plan, tensors: Inputs, specs: Inputs, fixed: Inputs, backend: str
) -> Setup:
    operands = {Role.SOURCE: draft.source, Role.CONSTANT: draft.constant}
    roles = {operand[0]: role for role, operand in operands.items() if operand}
    slots = [Slot(key, x, specs[key][1], roles.get(key, Role.UNREAD)) for key, x in tensors.items()]
    slots += [Slot(None, x[2], (), role) for role, x in operands.items() if x and not x[0]]
    adapter = draft.adapter
    setup = Setup(
        recipe=(rules.given, (plan,)),
        backend=backend,
        dtype=adapter.dtype,
        counts=draft.counts,
        slots=tuple(slots),
        fixed=dict(fixed),
        reshape=partial(_reshaped, draft) if draft.flattens or draft.crop else None,
        openers={},
        home=adapter.opener(None) if _is_on_host(adapter) else None,
        programs={},
        adapter=adapter,
    )
    for key, tensor in tensors.items():
        if not isinstance(tensor, TensorSpec):
            learn(setup, specs[key][0], tensor)
    return setup


def learn(setup: Setup, adapter: Adapter, tensor: Any) -> None:
    """From a tensor that has passed the checks."""
    known = setup.openers.get(type(tensor))
    if known and not known.unwrap:  # a wrapper may hold another library's array this time
        return
    has_room = len(setup.openers) < 16  # a program may make classes without end
    # Two libraries may store the same elements in different dtypes.
    is_alike = adapter.holds_same_elements(setup.adapter) and adapter.dtype == setup.dtype
    if has_room and is_alike and _is_on_host(adapter) and (opener := adapter.opener(tensor)):
        setup.openers[type(tensor)] = opener


def run_once(draft: Draft, backend: str | None) -> Any:
    """The new output, or None. It makes no plan and no spec, as configuring must."""
    adapter, source = draft.adapter, draft.source[2]
    constant = None
    if type(source) is not np.ndarray and (source := _opened(draft.source)) is None:
        return None
    if draft.constant and (constant := _opened(draft.constant)) is None:
        return None
    if draft.flattens or draft.crop:
        source = _reshaped(draft, source)
    recipe, counts = draft.recipe, draft.counts
    if type(adapter) is NumpyAdapter:
        return run_plain(recipe, source, constant, counts, None, backend, None)
    if not _is_on_host(adapter):
        return None
    handle = run_plain(recipe, source, constant, counts, None, backend, adapter.allocate)
    return None if handle is None else adapter.finish(handle)


def _is_on_host(adapter: Adapter) -> bool:
    return adapter.device_type == "cpu" and not adapter.is_opaque


def _opened(operand: Operand) -> Any:
    _, adapter, tensor = operand
    if type(tensor) is np.ndarray:
        return tensor
    is_plain = _is_on_host(adapter) and not isinstance(tensor, TensorSpec)
    return adapter.view(tensor) if is_plain and not adapter.needs_gradient(tensor) else None


def _reshaped(draft: Draft, source: NDArray[Any]) -> Any:
    """The source as the recipe sees it, or None if that would take a copy."""
    if draft.crop:
        return window_of(source, draft.crop)
    return source.ravel() if source.flags.c_contiguous else None
