"""Batches that leave a loader's worker in shared blocks. docs/internals.md has the protocol."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from torch.utils.data import get_worker_info

from .envelope import sealed
from .pool import own_pool

Batch = TypeVar("Batch", covariant=True)


class shared(Generic[Batch]):
    """Wraps a `collate_fn`, so that its batches leave a DataLoader's workers with no copy.

    In a worker, the results that tilefill makes for `collate_fn` are written into shared blocks,
    which are used again once nothing can read them. The loop gets what `collate_fn` returned. Give
    this to the loader itself: in a worker, it returns a message that only the loader can deliver.

    With no workers, or on a system other than Linux, it is `collate_fn`. It can be pickled if that
    can.

    Raises:
        TypeError: `collate_fn` cannot be called.
    """

    def __init__(self, collate_fn: Callable[[Any], Batch]) -> None:
        if not callable(collate_fn):
            kind = type(collate_fn).__name__
            raise TypeError(f"shared: a {kind} cannot be called; pass a collate_fn")
        self._collate_fn = collate_fn

    def __call__(self, samples: Any) -> Batch:
        make_batch = functools.partial(self._collate_fn, samples)
        if get_worker_info() is None or (pool := own_pool()) is None:
            return make_batch()
        with pool.lending() as is_outermost:
            return cast(Batch, sealed(make_batch, pool)) if is_outermost else make_batch()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._collate_fn,)

    def __repr__(self) -> str:
        return f"shared({self._collate_fn!r})"
