"""What a call asks of its items, and what reading them gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.converting import Asked, can_convert
from .._libraries.creation import adapter_for, with_dtype
from .._plan import Shape
from .._run.adapter import Adapter
from .._tilefill_native import Batch
from .slots import Placing


class Wanted(NamedTuple):
    """What the other arguments of the call say about its items."""

    asked: Asked
    out: Adapter | None = None  # lists take its dtype
    rank: int | None = None  # for when all the items are empty
    cutting: Placing | None = None  # if it may cut items, so that not every element must fit

    def for_lists(self) -> Adapter | None:
        """What lists are cast to, if the other arguments say so."""
        asked, out = self.asked, self.out
        if asked.computes or (out is None and asked.dtype is None):
            return None
        return with_dtype(out, asked.dtype) if out else adapter_for(asked.dtype)


AS_THEY_ARE = Wanted(Asked(None, None, None, None))


class Reading(NamedTuple):
    result: Adapter
    source: Adapter  # of the elements in the batch
    batch: Batch
    tracked: tuple[Any, ...] = ()  # as in a Job, like the next
    origins: NDArray[np.int64] | None = None
    loose: tuple[tuple[Adapter, Any], ...] = ()  # the items, in place of `batch`, if one is opaque
    uncast: tuple[Any, ...] = ()  # arrays or rows with the elements that were cast to `source`


def no_items(own: Adapter, shape: Shape = (0,)) -> Batch:
    """An empty batch, which still knows the shape of an item."""
    return Batch.of_rows(np.empty((0, *shape), own.dtype))


def is_read_as_it_is(own: Adapter, result: Adapter) -> bool:
    """Whether the job can take these elements, and convert them if need be."""
    return can_convert(own, result) or own.holds_same_elements(result)
