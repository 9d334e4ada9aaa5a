"""What the arrays of a device have to say about themselves, be they ours or a third party's."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._plan.layout import contiguous_strides
from .._run.adapter import Adapter
from .._run.execute import copy_job, write
from .._values.views import DeviceArray
from .base import numpy_dtype, require_plain_bytes


class DeviceAdapter(Adapter):
    """The arrays of one dtype on one device. They have a `shape`.

    A subclass sets `device_type`, and writes `of`, `locate`, `empty` and `to_numpy`.
    """

    device_type: str
    has_strides = False

    def __init__(self, dtype: Any, device: Any = None) -> None:
        """`device` tells one device of this type from another. None is the default one."""
        self.dtype = numpy_dtype(dtype)
        self.device = self.device_type if device is None else device

    @classmethod
    def of(cls, array: Any) -> Self:
        """The adapter for the dtype and the device of `array`."""
        raise NotImplementedError

    def locate(self, array: Any) -> tuple[int, Sequence[int]]:
        """The address of the first element, and the strides in bytes."""
        raise NotImplementedError

    def empty(self, shape: Shape) -> Any:
        """A new array, gapless and in C order."""
        raise NotImplementedError

    def to_numpy(self, array: Any) -> NDArray[Any]:
        """The elements on the host, once the device has written them."""
        raise NotImplementedError

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        other = copy.copy(self)
        other.dtype = self._held(dtype)
        other.device = self.device if device is None else device
        return other

    def _held(self, dtype: Any) -> np.dtype[Any]:
        wanted = self.dtype if dtype is None else numpy_dtype(dtype)
        require_plain_bytes(wanted, self.library)
        return wanted

    def view(self, array: Any) -> DeviceArray:
        address, strides = self.locate(array)
        return DeviceArray(address, tuple(array.shape), tuple(strides), self.dtype, self, array)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, DeviceArray]:
        array = self.empty(shape)
        return array, self.view(array)

    def flatten(self, array: Any) -> Any:
        source = self.view(array)
        flat, view = self.allocate((math.prod(source.shape),))
        strides = contiguous_strides(source.shape, self.dtype.itemsize)
        write(copy_job(source, self), view._replace(shape=source.shape, strides=strides))
        return flat

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        raise ValueError(f"some arrays are on the host and some on {self.device}; move them")
