"""Views of memory: a NumPy array on the host, and a DeviceArray elsewhere."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._plan.layout import broadcast_strides


class DeviceArray(NamedTuple):
    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype[Any]
    device: Any  # the adapter, for its `queue` and `upload`
    owner: Any  # keeps the memory alive

    @property
    def _storage(self) -> Any:
        """For native code, which checks that the memory is still there."""
        return self.device.storage(self.owner)


View = NDArray[Any] | DeviceArray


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


def as_scalar(view: View) -> View:
    """A view of one element, with no axes."""
    return view.reshape(()) if isinstance(view, np.ndarray) else view._replace(shape=(), strides=())


def stretched(view: View, shape: Shape) -> Any:
    """A value, broadcast over the trailing axes of `shape`."""
    if isinstance(view, np.ndarray):
        return np.broadcast_to(view.reshape(view.shape[max(view.ndim - len(shape), 0) :]), shape)
    return view._replace(shape=shape, strides=broadcast_strides(view.shape, view.strides, shape))


def permuted(view: View, axes: Shape) -> View:
    if isinstance(view, np.ndarray):
        return view.transpose(axes)
    shape, strides = (tuple([row[axis] for axis in axes]) for row in (view.shape, view.strides))
    return view._replace(shape=shape, strides=strides)
