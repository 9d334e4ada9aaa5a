"""What a call asks of its items, and what reading them gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._libraries.creation import adapter_for, with_dtype
from .._plan import Shape
from .._run.adapter import Adapter
from .._values.batch import Batch, table_of_rows
from .converting import Asked, can_convert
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


def cast_to(dtype: Any) -> Wanted:
    """For a call that has no other argument about its items."""
    return Wanted(Asked(dtype, None, None, None))


AS_THEY_ARE = cast_to(None)


class Reading(NamedTuple):
    result: Adapter
    source: Adapter  # of the elements in the table
    table: native.Items
    tracked: tuple[Any, ...] = ()  # as in a Job, like the next
    origins: NDArray[np.int64] | None = None
    empty_shape: Shape = ()  # that of an item, for when there are none
    loose: tuple[tuple[Adapter, Any], ...] = ()  # the items, in place of `table`, if one is opaque
    uncast: tuple[Any, ...] = ()  # arrays or rows with the elements that were cast to `source`

    def batch(self) -> Batch:
        batch = Batch.of(self.table)
        if self.empty_shape and not batch.shape[0]:
            return batch._replace(shape=(0, *self.empty_shape))
        return batch


def no_table(own: Adapter, rank: int = 1) -> native.Items:
    return table_of_rows(np.empty((0,) * (rank + 1), own.dtype))


def is_read_as_it_is(own: Adapter, result: Adapter) -> bool:
    """Whether the job can take these elements, and convert them if need be."""
    return can_convert(own, result) or own.holds_same_elements(result)
