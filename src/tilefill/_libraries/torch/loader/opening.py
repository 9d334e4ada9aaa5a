"""The loop's side of a message: it leases the blocks, and puts the batch together over them."""

import functools
import io
import multiprocessing
import os
import pickle
import sys
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .... import _tilefill_native as native
from ...._plan import Shape
from .blocks import Address, LoopsLease, Mapping, has_room_for_mappings

Bytes = NDArray[np.uint8]

# By a worker's pid, and then by inode. To map a block again would cost a fault for every page.
_mapped: dict[int, dict[int, Mapping]] = {}
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_mapped.clear)


class Parcel(NamedTuple):
    address: Address
    size: int


def opened(pickled: bytes, parcels: list[Parcel | bytes], ticket: int, inodes: list[int]) -> Any:
    """`inodes` are those of all the blocks that the worker has."""
    parts = [
        _private(np.frombuffer(each, np.uint8))
        if isinstance(each, bytes)
        else _leased(each, ticket, inodes)
        for each in parcels
    ]
    return _Unpickler(pickled, parts).load()


def _private(memory: Bytes) -> Bytes:
    copy = native.empty(memory.shape, memory.dtype)
    copy[...] = memory
    return copy


def _leased(parcel: Parcel, ticket: int, inodes: list[int]) -> Bytes:
    address = parcel.address
    mappings = _mappings_of(address.pid, inodes)
    if (mapping := mappings.get(address.inode)) is None:
        try:
            mapping = mappings[address.inode] = address.mapped()
        except OSError as error:
            error.add_note(f"shared: cannot reach a batch of the worker with pid {address.pid}")
            raise
    if mapping.state != ticket:
        raise RuntimeError(
            "shared: this batch has been delivered before, and its block may have changed"
        )
    memory = LoopsLease(mapping, parcel.size).bytes()
    return memory if has_room_for_mappings() else _private(memory)


def _mappings_of(pid: int, inodes: list[int]) -> dict[int, Mapping]:
    """They are kept for as long as the loader keeps that worker, and the worker those blocks."""
    if pid not in _mapped:
        worker = next((each for each in multiprocessing.active_children() if each.pid == pid), None)
        if worker is None:
            return {}
        weakref.finalize(worker, _mapped.pop, pid, None)
    mappings = _mapped.setdefault(pid, {})
    for inode in mappings.copy().keys() - inodes:  # other threads may be opening batches too
        mappings.pop(inode, None)
    return mappings


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, parts: list[Bytes]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._parts = parts

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, parts=self._parts) if module == __name__ else found


def array_in(
    number: int,
    offset: int,
    shape: Shape,
    strides: Shape,
    dtype: np.dtype[Any],
    is_writable: bool,
    *,
    parts: list[Bytes],
) -> NDArray[Any]:
    array: NDArray[Any] = np.ndarray(shape, dtype, parts[number], offset, strides)
    array.flags.writeable = is_writable
    return array


def storage_in(number: int, offset: int, size: int, *, parts: list[Bytes]) -> torch.UntypedStorage:
    storage = torch.from_numpy(parts[number][offset : offset + size]).untyped_storage()
    # To send the tensor on, PyTorch moves it to other memory. NumPy's views of it stay behind.
    vars(storage)["_tilefill_lease"] = parts[number]
    return storage
