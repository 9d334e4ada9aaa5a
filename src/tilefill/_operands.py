"""What back ends are given: NumPy arrays for host memory, and these for the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _tilefill_native as native
from ._layout import extent
from ._plan import Shape


class Device(Protocol):
    """What a device back end needs from the array library that owns the memory."""

    def queue(self) -> Any:
        """For CUDA, (device index, current stream); for SYCL, the dpctl queue."""

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        """A contiguous copy on the device, ordered on the queue, that does not block the host."""


class DeviceArray(NamedTuple):
    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype[Any]
    device: Device
    owner: Any


class Batch(NamedTuple):
    """The items of a padded batch. `shape` holds their number and their longest lengths."""

    items: native.Items
    shape: Shape
    strides: Shape  # meaningful on the trailing axes where all items lie alike
    dtype: np.dtype[Any]


View = NDArray[Any] | DeviceArray
Source = NDArray[Any] | DeviceArray | Batch
# launch(out, source, constant, counts)
Launch = Callable[[Any, Any, Any, native.Counts | None], None]


def sliced(array: NDArray[Any], slices: Iterable[slice]) -> NDArray[Any]:
    """A view, even of an array with no axes."""
    index: Any = (*slices, ...)
    return array[index]  # type: ignore[no-any-return]


def window_of(view: View, bounds: tuple[tuple[int, int, int], ...]) -> View:
    if isinstance(view, np.ndarray):
        return sliced(view, [slice(*bound) for bound in bounds])
    pairs = list(zip(bounds, view.strides, strict=True))
    return view._replace(
        address=view.address + sum(start * stride for (start, _, _), stride in pairs),
        shape=tuple(len(range(*bound)) for bound in bounds),
        strides=tuple(step * stride for (_, _, step), stride in pairs),
    )


def address_range(view: View) -> tuple[int, int]:
    address = view.ctypes.data if isinstance(view, np.ndarray) else view.address
    low, high = extent(view.shape, view.strides, view.dtype.itemsize)
    return address + low, address + high


def may_overlap(out: View, source: Source) -> bool:
    if isinstance(source, Batch):
        return source.items.touches(*address_range(out))
    if isinstance(out, np.ndarray) and isinstance(source, np.ndarray):
        return native.overlaps(out, source)
    (out_low, out_high), (low, high) = address_range(out), address_range(source)
    return out_low < high and low < out_high
