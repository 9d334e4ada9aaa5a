"""A job says what to write. Public functions and kernels build one, and `execute` runs it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._plan import Plan, Shape
from .._plan.rules import Recipe
from .._tilefill_native import Batch
from .._values.conversion import Conversion
from .._values.counts import AnyCounts
from .._values.views import View
from .adapter import Adapter


class Placeholder(NamedTuple):
    """Stands for a lazy or opaque array, which has no memory to view."""

    shape: Shape
    dtype: Any
    strides: Shape = ()


@dataclass(slots=True, eq=False)  # never changed, but a frozen one takes far longer to make
class Job:
    recipe: Recipe
    result: Adapter  # the library, elements and device of the result
    source: View | Batch | Placeholder
    constant: View | None = None
    counts: AnyCounts | None = None
    # The caller's arrays behind the source, if their library must record the job and not just have
    # it run. A batch has an entry for each item, which is None where that item is not tracked.
    tracked: tuple[Any, ...] = ()
    # If a batch's items are all rows of one tracked array: where each begins in it, counted along
    # all the axes that come before those of an element.
    origins: NDArray[np.int64] | None = None
    # If they were flattened to be packed: the items as they were, and the axes that became one.
    flattened: tuple[Batch, Shape] | None = None
    backend: str | None = None  # None leaves the choice to use_backend, and then to priority
    conversion: Conversion | None = None
    order: Shape | None = None  # of a new result's axes in memory, outermost first; None is C's

    @property
    def plan(self) -> Plan:
        rule, arguments = self.recipe
        return rule(self.source.shape, *arguments)


# A caller's `out`, which is known to be writable, with its adapter.
Target = tuple[Adapter, Any]


def source_of(adapter: Adapter, x: Any) -> tuple[View | Placeholder, tuple[Any, ...]]:
    """The `source` and `tracked` of a job that reads `x`."""
    if adapter.is_lazy or adapter.is_opaque:
        return Placeholder(tuple(x.shape), x.dtype, adapter.strides(x)), (x,)
    return adapter.view(x), (x,) if adapter.needs_gradient(x) else ()


def gather_job(
    recipe: Recipe, adapter: Adapter, x: Any, constant: View | None, counts: AnyCounts | None
) -> Job:
    """The job that makes a new array like `x` from the elements of `x`."""
    source, tracked = source_of(adapter, x)
    return Job(recipe, adapter, source, constant, counts, tracked)
