"""The C++ row kernels and thread pool."""

from .. import _tilefill_native as native
from .._lowering import Strides, lower
from .._operands import Launch
from .._plan import Plan


def prepare(plan: Plan, strides: Strides) -> Launch:
    run = native.Program(*lower(plan, strides)).run
    if plan.kernel == "PadBatch":
        return lambda out, batch, constant, counts: run(out, batch.items, constant, counts)
    return run
