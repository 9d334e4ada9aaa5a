"""Prepares a job's launch once for each layout of its operands."""

from typing import NamedTuple

from .. import _tilefill_native as native
from .._backends import Launch, cpu
from .._plan import Plan, Shape, rules
from .._plan.layout import check_size, contiguous_strides, ordered_strides
from .._plan.lowering import strides_of
from .._values.views import View
from . import registry
from .calls import BuiltinKernel
from .checks import check_out
from .converting import checking
from .job import Job
from .registered import as_launch


class Prepared(NamedTuple):
    shape: Shape  # of the result
    launch: Launch | None  # None if there is nothing to write
    is_zeroed: bool = False  # the result must be allocated as zeros
    explanation: str = ""  # for tilefill.explain, unless the native core gives its own


def prepare(job: Job, out: View | None = None) -> Prepared:
    """Makes every check that depends on shapes and strides. Without `out`, the result is new."""
    device, backend = job.result.device_type, job.backend or registry.selected.get()
    operands = [x if x is None else (x.shape, x.strides) for x in (job.source, job.constant, out)]
    dtype, conversion = job.source.dtype, job.conversion and job.conversion.key
    elements = dtype.itemsize, dtype.kind, dtype.hasobject, conversion
    key = job.recipe, job.order, device, backend, elements, *operands
    cell: list[Prepared] = registry.cell_for(key)
    if not cell:
        cell.append(_prepare(job, out, device, backend))
    if cell[0].explanation:
        native.report(cell[0].explanation)
    return cell[0]


def _prepare(job: Job, out: View | None, device: str, backend: str | None) -> Prepared:
    plan, conversion, (rule, _) = job.plan, job.conversion, job.recipe
    dtype = conversion.result.dtype if conversion else job.source.dtype
    shape, itemsize = plan.result_shape, dtype.itemsize
    check_size(shape, itemsize)
    if out is None and job.order:
        out_strides = ordered_strides(shape, itemsize, job.order)
    elif out is None:
        out_strides = contiguous_strides(plan.shape, itemsize)
    else:
        check_out(out, plan)
        out_strides = plan.strides_in(out.strides)
    strides = strides_of(plan, itemsize, out_strides, job.source, job.constant)
    chosen, kernel = registry.find(
        plan.kernel, registry.backend_for(backend, device, dtype), device
    )
    if 0 in shape or itemsize == 0:
        return Prepared(shape, None)
    places_objects = dtype.kind == "O" and plan.is_batch and not (conversion or plan.extends_items)
    if not isinstance(kernel.func, BuiltinKernel):
        launch = as_launch(kernel.func, plan, strides, chosen.context)
    elif rule is rules.zeros and device == "cpu":
        return Prepared(shape, None, is_zeroed=True)  # untouched pages cost nothing until used
    elif places_objects and backend != "numpy":
        launch = cpu.prepare(plan, strides, None)  # NumPy would take too long to start on each item
    else:
        launch = kernel.func.prepare(plan, strides, conversion)
    is_native = getattr(launch, "func", None) is native.launch
    if conversion and conversion.may_fail:
        launch = checking(launch, plan)
    return Prepared(shape, launch, False, "" if is_native else _explanation(plan, chosen.name))


def _explanation(plan: Plan, backend: str) -> str:
    axes = ", ".join(f"{axis.size} {axis.map.name.lower()}" for axis in plan.axes)
    return f"back end: {backend}, with its {plan.kernel} kernel\nplan: {axes}"
