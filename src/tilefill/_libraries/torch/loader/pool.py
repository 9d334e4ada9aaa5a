"""A worker's shared blocks, which it lends to new results."""

import contextlib
import functools
import itertools
import math
import multiprocessing
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .... import _tilefill_native as native
from ...._plan import Shape
from ...._run import system
from ...._run.lending import lender
from .blocks import (
    FREE,
    HEADER_BYTES,
    RETIRED,
    Address,
    Lease,
    Mapping,
    anonymous_file,
    has_room_for_mappings,
)

_MOST_BLOCKS = 256
# After so many batches, the worker forgets a block that is still being read, or that is idle. The
# system frees its memory once no process has it mapped.
_LONGEST_HELD, _LONGEST_IDLE = 16, 64


class Block:
    def __init__(self, capacity: int) -> None:
        descriptor = anonymous_file()
        weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, HEADER_BYTES + capacity)
        self.mapping = Mapping(descriptor)
        self.address = Address(os.getpid(), descriptor, os.fstat(descriptor).st_ino)
        self.size = 0  # of what it holds now
        self.touched = 0  # the largest size yet, and so the memory that it takes
        self.last_needed = 0  # the number of a batch
        self._leases: set[weakref.ref[Lease]] = set()

    def lease(self) -> Lease:
        lease = Lease(self.mapping, self.size)
        self._leases.add(
            weakref.ref(lease, functools.partial(_end_lease, self._leases, lease.forks))
        )
        return lease

    @property
    def is_lent(self) -> bool:
        """Whether an array in the worker, or in a child of it, may lie in the block."""
        return bool(self._leases)

    def suits(self, size: int) -> bool:
        """Whoever keeps a result keeps its whole block, so that may not be far larger."""
        return size <= self.mapping.capacity and self.touched <= 2 * size

    @property
    def is_free(self) -> bool:
        return not self.is_lent and self.mapping.state == FREE


def _end_lease(leases: set[Any], forks: int, ended: Any) -> None:
    if native.count_forks() == forks:  # or else a child has the lease, for all that we can know
        leases.discard(ended)


class Pool:
    """The lender of one worker."""

    def __init__(self, most_blocks: int) -> None:
        self.blocks: list[Block] = []  # the one that was lent last comes last
        self.adopted: weakref.WeakSet[Any] = weakref.WeakSet()
        self.tickets = itertools.count(RETIRED + 1)
        self._most_blocks, self._most_bytes, self._batch = most_blocks, system.memory_limit(), 0
        self._lock = threading.Lock()
        self._borrower: tuple[int, int] | None = None

    @contextlib.contextmanager
    def lending(self) -> Iterator[bool]:
        """For the making of one batch. False if another is being made."""
        if not self._lock.acquire(blocking=False):
            yield False
            return
        self._borrower, token = _this_thread(), lender.set(self)
        try:
            self._batch += 1
            self.blocks = [block for block in self.blocks if self._is_worth_keeping(block)]
            yield True
        finally:
            self._borrower = None
            lender.reset(token)
            self._lock.release()

    def lend(self, shape: Shape, dtype: np.dtype[Any], zeroed: bool) -> NDArray[Any] | None:
        # Other threads and forked children may have inherited the context, and the lender with it.
        if self._borrower != _this_thread():
            return None
        if (block := self.free_block(math.prod(shape) * dtype.itemsize)) is None:
            return None
        memory = block.lease().bytes()
        if zeroed:
            memory.fill(0)
        return np.ndarray(shape, dtype, memory)

    def adopt(self, storage: Any) -> None:
        if self._borrower == _this_thread():
            self.adopted.add(storage)

    def block_at(self, address: int) -> Block | None:
        """The block in which a part of this batch lies, if any."""
        for block in reversed(self.blocks):
            if 0 <= address - block.mapping.start < block.size:
                block.last_needed = self._batch
                return block
        return None

    def free_block(self, size: int) -> Block | None:
        """Pages cost nothing until they are written, so a block has room for sizes to vary."""
        for block in reversed(self.blocks):
            if block.suits(size) and block.is_free:
                self.blocks.remove(block)
                break
        else:
            if size > self._most_bytes or not self._make_room():
                return None
            try:
                block = Block(capacity=2 * size)
            except OSError:  # as at a limit on descriptors or on address space
                return None
        block.size, block.touched = size, max(size, block.touched)
        block.last_needed = self._batch
        self.blocks.append(block)
        return block

    def _make_room(self) -> bool:
        if len(self.blocks) >= self._most_blocks:
            spare = next((each for each in self.blocks if not self._is_needed(each)), None)
            self.blocks = [each for each in self.blocks if each is not spare]
        return len(self.blocks) < self._most_blocks and has_room_for_mappings()

    def _is_needed(self, block: Block) -> bool:
        """Whether it is of the batch that is being made, or of one that the loop has yet to get."""
        is_new = block.is_lent and block.last_needed == self._batch
        return is_new or block.mapping.state > RETIRED

    def _is_worth_keeping(self, block: Block) -> bool:
        state, age = block.mapping.state, self._batch - block.last_needed
        if state > RETIRED:
            block.last_needed = self._batch
            return True
        return state != RETIRED and age <= (_LONGEST_IDLE if block.is_free else _LONGEST_HELD)


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


@functools.cache
def own_pool() -> Pool | None:
    """None if the loop's process could not reach this one's blocks."""
    parent = multiprocessing.parent_process()
    if sys.platform != "linux" or parent is None:
        return None
    try:
        probe = Block(1)
        probe.address.mapped()
        os.readlink(f"/proc/{parent.pid}/cwd")  # which needs the same rights, the other way round
    except OSError:
        return None
    return Pool(min(_MOST_BLOCKS, os.sysconf("SC_OPEN_MAX") // 4))


if sys.platform == "linux":
    os.register_at_fork(after_in_child=own_pool.cache_clear)
