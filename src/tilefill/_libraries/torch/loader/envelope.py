"""The worker's side of a message: a pickle of the batch, without the memory of our results."""

import io
import operator
import os
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import numpy as np
import torch

from .... import _tilefill_native as native
from .blocks import FREE
from .opening import Bytes, Parcel, array_in, opened, storage_in
from .pool import Block, Pool

Part = Block | torch.UntypedStorage  # the memory of one result
_SEALED = (
    "shared: in a worker, this batch is sealed for the loader; "
    "put shared() around the whole collate_fn, and not around a step of it"
)


class _Pickler(ForkingPickler):
    """The loader's own pickler, except that it refers to the parts in which our results lie."""

    def __init__(self, file: io.BytesIO, pool: Pool) -> None:
        super().__init__(file)
        self._pool = pool
        self.parts: dict[Part, int] = {}  # each with its number

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.size:
            if place := self._place(native.address_of(value)):
                layout = value.shape, value.strides, value.dtype, value.flags.writeable
                return array_in, (*place, *layout)
        elif type(value) is torch.UntypedStorage and value.device.type == "cpu" and value.nbytes():
            if value in self._pool.adopted and not value.is_shared():
                return storage_in, (self._number(value), 0, value.nbytes())
            if place := self._place(value.data_ptr()):
                return storage_in, (*place, value.nbytes())
        return NotImplemented

    def _place(self, address: int) -> tuple[int, int] | None:
        """The number of the part that has this address, and the offset in it."""
        block = self._pool.block_at(address)
        return None if block is None else (self._number(block), address - block.mapping.start)

    def _number(self, part: Part) -> int:
        return self.parts.setdefault(part, len(self.parts))


class Sealed:
    """Stands for a batch until the loader sends it. Unpickling it gives the batch.

    Even one with none of our results is sealed, so that a misuse does not wait for a large batch.
    """

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self._batch], 0)

    def __getattr__(self, _: str) -> NoReturn:
        raise AttributeError(_SEALED)

    def __getitem__(self, *_: Any) -> NoReturn:
        raise TypeError(_SEALED)

    __setitem__ = __getitem__


class Envelope(Sealed):
    """A batch that is pickled already, with a parcel for each of our results."""

    def __init__(self, pickled: bytes, parts: list[Part], pool: Pool) -> None:
        self._pickled, self._ticket = pickled, next(pool.tickets)
        self._unsent: list[Block] = []
        # What the worker can still reach, it may yet change. So the loop gets a copy of that.
        # No block of this batch may be taken for a copy, so all are claimed or leased first.
        held = [self._hold(part) for part in parts]
        self._parcels = [own if isinstance(own, Parcel) else self._copy(own, pool) for own in held]
        self._inodes = [block.address.inode for block in pool.blocks]

    def _hold(self, part: Part) -> Parcel | Bytes:
        if isinstance(part, Block):
            return part.lease().bytes() if part.is_lent else self._claim(part)
        return native.view_of_tensor(torch.empty(0, dtype=torch.uint8, device="cpu").set_(part))

    def _claim(self, block: Block) -> Parcel:
        block.mapping.state = self._ticket
        self._unsent.append(block)
        return Parcel(block.address, block.size)

    def _copy(self, memory: Bytes, pool: Pool) -> Parcel | bytes:
        if memory.size < native.LEAST_LENT or (block := pool.free_block(memory.size)) is None:
            return memory.tobytes()
        block.lease().bytes()[...] = memory
        return self._claim(block)

    def __reduce__(self) -> tuple[Any, ...]:
        self._unsent = []
        return opened, (self._pickled, self._parcels, self._ticket, self._inodes)

    def __del__(self) -> None:
        for block in self._unsent:
            if block.address.pid == os.getpid():  # and not a child's copy of a waiting message
                block.mapping.state = FREE


def sealed(make_batch: Callable[[], Any], pool: Pool) -> Sealed:
    batch = make_batch()
    if not pool.adopted and not any(block.is_lent for block in pool.blocks):
        return Sealed(batch)
    pickler = _Pickler(file := io.BytesIO(), pool)
    pickler.dump(batch)
    parts = list(pickler.parts)
    del batch, pickler  # any lease that is left is then the worker's own
    return Envelope(file.getvalue(), parts, pool)
