"""Runs a rule now: into a new array, or into one that is given."""

from typing import Any

from . import _rules as rules
from ._arrays.base import Adapter
from ._dispatch import Rule, prepare
from ._memory import making_room
from ._operands import Batch, Source, View, may_overlap
from ._tilefill_native import Counts


def create(
    rule: Rule,
    arguments: tuple[Any, ...],
    adapter: Adapter,
    source: Source,
    constant: View | None = None,
    counts: Counts | None = None,
    backend: str | None = None,
) -> Any:
    shape, launch, _ = prepare(
        rule, arguments, adapter.device_type, source, constant, None, backend
    )
    handle, view = adapter.allocate(shape)
    launch(view, source, constant, counts)
    return adapter.finish(handle)


def write(
    rule: Rule,
    arguments: tuple[Any, ...],
    adapter: Adapter,
    out: View,
    source: Source,
    constant: View | None = None,
    counts: Counts | None = None,
    backend: str | None = None,
) -> None:
    """As if every operand had been copied first."""
    device = adapter.device_type
    launch = prepare(rule, arguments, device, source, constant, out, backend)[1]
    if counts is not None and may_overlap(out, counts.values):
        counts = Counts(making_room(counts.values.copy)())
    if may_overlap(out, source) or (constant is not None and may_overlap(out, constant)):
        if isinstance(source, Batch):
            source = _written(rule, arguments, adapter, source, constant, backend)
            rule, arguments, constant = rules.expand, (out.shape,), None
        else:
            source = copy_of(source, adapter, out, backend)
            constant = None if constant is None else copy_of(constant, adapter, out, backend)
        launch = prepare(rule, arguments, device, source, constant, out, backend)[1]
    launch(out, source, constant, counts)


def copy_of(view: View, adapter: Adapter, out: View, backend: str | None) -> View:
    """`view`, or a copy of it if writing `out` could change it."""
    if not may_overlap(out, view):
        return view
    return _written(rules.expand, (view.shape,), adapter, view, None, backend)


def _written(
    rule: Rule,
    arguments: tuple[Any, ...],
    adapter: Adapter,
    source: Source,
    constant: View | None,
    backend: str | None,
) -> View:
    shape, launch, _ = prepare(
        rule, arguments, adapter.device_type, source, constant, None, backend
    )
    _, view = adapter.allocate(shape)
    launch(view, source, constant, None)
    return view


def check_target(target: Adapter, result: Adapter, *, any_device: bool = False) -> None:
    """`out` may be of another library than the input, but not of another dtype or device."""
    if not target.holds_same_elements(result):
        raise TypeError(
            f"out holds {target.describe()} but the result is {result.describe()}; pass an out "
            "that matches"
        )
    if target.device != result.device and not any_device:
        raise ValueError(
            f"out is on {target.device} but the input is on {result.device}; move one of them"
        )
