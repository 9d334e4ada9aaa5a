"""Runs a job, or hands it to the library that must record it."""

from dataclasses import replace
from typing import Any

from .. import _tilefill_native as native
from .._plan import rules
from .._plan.layout import in_order
from .._tilefill_native import Batch, Counts, may_overlap
from .._values.memory import making_room
from .._values.ranges import overflow_raises, report_overflow
from .._values.views import View, permuted
from . import registry
from .adapter import Adapter
from .cache import prepare
from .job import Job, Target

native.connect(overflow_raises=overflow_raises, report_overflow=report_overflow)


def execute(job: Job, out: Target | None = None) -> Any:
    """Returns a new array, or `out`, which must hold the result's elements on its device."""
    if out is not None and out[0].is_opaque and not job.result.is_opaque:
        return _record(out[0], job, out)
    if job.tracked or job.result.is_lazy or job.result.is_opaque:
        return _record(job.result, job, out)
    if out is None:
        return create(job)
    target, array = out
    if target.needs_gradient(array):
        return _record(target, job, out)
    write(job, target.view(array))
    target.mark_written(array)
    return array


def _record(adapter: Adapter, job: Job, out: Target | None) -> Any:
    native.report("recorded: the array's own library runs, traces or differentiates this call")
    return adapter.record(job, out)


def create(job: Job, as_view: bool = False) -> Any:
    result, order = job.result, job.order
    is_plain = _has_host_bytes(job) and not (order or as_view)
    if is_plain and (array := native.write(job, None)) is not None:
        return array
    shape, launch, is_zeroed, _ = prepare(job)
    if order:  # the result is a gapless array, seen with its axes put back
        shape, back = in_order(shape, order)
    handle, view = result.allocate(shape, is_zeroed)
    view = permuted(view, back) if order else view
    if launch:
        launch(view, job.source, job.constant, job.counts, job.conversion)
    if as_view:
        return view
    return result.permuted(result.finish(handle), back) if order else result.finish(handle)


def write(job: Job, out: View) -> None:
    """As if every operand had been copied first."""
    if _has_host_bytes(job) and native.write(job, out) is not None:
        return
    prepared = prepare(job, out)
    if job.conversion and overflow_raises():
        apart = copy_job(create(job, as_view=True), job.result, job.backend)
    else:
        apart = _apart_from(out, job)
    if apart is not job:
        job, prepared = apart, prepare(apart, out)
    if prepared.launch:
        prepared.launch(out, job.source, job.constant, job.counts, job.conversion)


def _has_host_bytes(job: Job) -> bool:
    return job.result.device_type == "cpu" and not job.result.dtype.hasobject


def _apart_from(out: View, job: Job) -> Job:
    """`job`, or one with the same result whose operands stay as they are when `out` is written."""
    source: Any = job.source
    if isinstance(job.counts, Counts) and may_overlap(out, job.counts.values):
        native.check_in_place(job.counts)
        job = replace(job, counts=Counts(making_room(job.counts.values.copy)()))
    if job.constant is not None and may_overlap(out, job.constant):
        job = replace(job, constant=copy_of(job.constant, job.result, job.backend))
    if not may_overlap(out, source):
        return job
    if isinstance(source, Batch):
        return copy_job(create(job, as_view=True), job.result, job.backend)
    own: Any = job.conversion.source if job.conversion else job.result
    return replace(job, source=copy_of(source, own, job.backend))


def copy_job(view: View, result: Adapter, backend: str | None = None) -> Job:
    return Job((rules.copy, ()), result, view, backend=backend)


def copy_of(view: View, adapter: Adapter, backend: str | None = None) -> View:
    """A private copy. The caller did not ask for it, so any back end that can may make it."""
    backend = backend or registry.selected.get()
    if backend and not registry.get("BroadcastTo", backend):
        backend = registry.find("BroadcastTo", None, adapter.device_type)[0].name
    copy: View = create(copy_job(view, adapter, backend), as_view=True)
    return copy
