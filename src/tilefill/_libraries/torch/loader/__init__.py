"""Batches that leave a loader's worker in shared blocks. docs/internals.md has the protocol."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch.utils.data import get_worker_info

from ...._run.lending import lender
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
        is_outermost = get_worker_info() is not None and lender.get() is None
        if not is_outermost or (pool := own_pool()) is None:
            return self._collate_fn(samples)
        return sealed(functools.partial(self._collate_fn, samples), pool)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._collate_fn,)

    def __repr__(self) -> str:
        return f"shared({self._collate_fn!r})"
