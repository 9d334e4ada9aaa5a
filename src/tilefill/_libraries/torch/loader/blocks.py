"""A shared block as each process sees it: its mapping, its state, and the leases on its memory."""

import ctypes
import errno
import os
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .... import _tilefill_native as native

HEADER_BYTES = 4096  # which hold the state, and leave the data at the start of a page
# A block's state, in which a number above these is the ticket of a message that is on its way.
# Only the worker changes FREE, and only the loop changes a ticket or HELD.
FREE, HELD, RETIRED = range(3)
# Linux allows a process 65,530 mappings, and others need some too.
_MOST_MAPPINGS = 1 << 14
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC

_mappings: weakref.WeakSet["Mapping"] = weakref.WeakSet()


def anonymous_file() -> int:
    """Through the C library, since some builds of Python, as conda's, lack `os.memfd_create`."""
    create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
    if create is None:
        raise OSError(errno.ENOSYS, "the C library has no memfd_create")
    descriptor: int = create(b"tilefill", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


class Address(NamedTuple):
    """Where another process finds a block, for as long as the worker keeps its descriptor."""

    pid: int
    descriptor: int
    inode: int

    def mapped(self) -> "Mapping":
        # O_PATH opens nothing, so no harm is done if another file has the descriptor by now.
        found = os.open(f"/proc/{self.pid}/fd/{self.descriptor}", os.O_PATH)
        try:
            if os.fstat(found).st_ino != self.inode:
                raise FileNotFoundError(f"process {self.pid} no longer has that block")
            return Mapping(found)
        finally:
            os.close(found)


class Mapping:
    """All of a block. It keeps no descriptor, as Python's `mmap` would."""

    def __init__(self, descriptor: int) -> None:
        path, size = f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_size
        try:
            whole = torch.from_file(path, shared=True, size=size, dtype=torch.uint8, device="cpu")
        except RuntimeError as error:
            raise OSError(str(error)) from None
        self._header = whole.numpy()[:8].view(np.int64).data
        self.start, self.capacity = whole.data_ptr() + HEADER_BYTES, size - HEADER_BYTES
        _mappings.add(self)

    @property
    def state(self) -> int:
        return self._header[0]

    @state.setter
    def state(self, value: int) -> None:
        self._header[0] = value


def has_room_for_mappings() -> bool:
    return len(_mappings) < _MOST_MAPPINGS


class Lease:
    """The base of every array over a block. So while it lives, this process can read the block."""

    __slots__ = ("__array_interface__", "__weakref__", "forks", "mapping")

    def __init__(self, mapping: Mapping, size: int) -> None:
        self.mapping, self.forks = mapping, native.count_forks()
        memory: dict[str, Any] = {"data": (mapping.start, False), "shape": (size,)}
        self.__array_interface__ = {**memory, "typestr": "|u1", "version": 3}

    def bytes(self) -> NDArray[np.uint8]:
        return np.asarray(self)


class LoopsLease(Lease):
    """Gives the block back to its worker. A child that was forked meanwhile may read it at any
    time to come, and then the block is never used again."""

    __slots__ = ()

    def __init__(self, mapping: Mapping, size: int) -> None:
        super().__init__(mapping, size)
        mapping.state = HELD

    # The defaults are still there while Python exits, when a module's names may not be.
    def __del__(
        self, count_forks: Any = native.count_forks, free: int = FREE, retired: int = RETIRED
    ) -> None:
        self.mapping.state = free if count_forks() == self.forks else retired
