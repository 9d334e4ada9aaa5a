"""Lets a lender supply the memory of new results, as a loader's worker does from shared blocks."""

from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape


class Lender(Protocol):
    def lend(self, shape: Shape, dtype: np.dtype[Any], zeroed: bool) -> NDArray[Any] | None:
        """A new array for a result of `native.LEAST_LENT` bytes or more, or None to decline."""

    def adopt(self, storage: Any) -> None:
        """Is told of a result that lies in memory from its library's own allocator."""


lender: ContextVar[Lender | None] = ContextVar("tilefill_lender", default=None)
native.connect(lender=lender)
