"""What tilefill needs from an array library."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._casting import cast
from .._memory import making_room
from .._operands import DeviceArray, View
from .._plan import Shape
from .._quantization import Quantization


class Adapter:
    """Arrays of one library, with one dtype, on one device."""

    library: str
    dtype: np.dtype[Any]  # of the views: the elements' own, or an integer as wide
    device_type = "cpu"
    device: Any = "cpu"  # equal for arrays that one kernel can use together
    quantization: Quantization | None = None

    @property
    def element(self) -> np.dtype[Any] | str:
        """The dtype, or its name if NumPy does not have it."""
        return self.dtype

    def describe(self) -> str:
        quantized = f" with {self.quantization}" if self.quantization else ""
        return f"{self.element}{quantized}"

    def holds_same_elements(self, other: Adapter) -> bool:
        return self is other or (
            self.element == other.element and self.quantization == other.quantization
        )

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        """The same library with another dtype or device. An `inferred` dtype may be narrowed."""
        raise NotImplementedError

    def view(self, array: Any) -> View:
        raise NotImplementedError

    def writable_view(self, array: Any) -> View:
        """Refuses an array that must not be written."""
        return self.view(array)

    def mark_written(self, array: Any) -> None:
        pass

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        """A handle for `finish`, and the memory to write. Only the host offers `zeroed`."""
        array = (native.zeros if zeroed else native.empty)(shape, self.dtype)
        return array, array

    def finish(self, handle: Any) -> Any:
        return handle

    def cast(self, value: Any) -> NDArray[Any]:
        """Host values as they are stored."""
        return cast(value, self.dtype)

    def zero(self) -> NDArray[Any]:
        return self.cast(0) if self.quantization else np.zeros((), self.dtype)

    def one(self) -> NDArray[Any]:
        return (
            self.cast(1)
            if self.element is not self.dtype or self.quantization
            else np.ones((), self.dtype)
        )

    def to_numpy(self, array: Any) -> NDArray[Any]:
        """The real values on the host. This waits for a device, and computes a lazy array."""
        return np.asarray(self.view(array))

    @making_room
    def flatten(self, array: Any) -> Any:
        return array.reshape(-1)

    def defers(self, array: Any) -> bool:
        """Whether operations on the array must be recorded by its library, not just run."""
        return False

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        """The table for items of one type, if there is a quick way and they all match."""
        return None

    def queue(self) -> Any:
        raise NotImplementedError

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        raise NotImplementedError


def require_host(device: Any, library: str) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(
            f"{library} results cannot be put on device {device!r}; pass like= an array on that "
            "device, or a torch dtype"
        )


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        is_class = type(dtype) is type(np.dtype)
        return np.dtype(_of_class(dtype) if is_class else dtype)  # type: ignore[no-any-return]
    except TypeError:
        raise TypeError(
            f"{reprlib.repr(dtype)} is not a dtype of this array's library; pass one such as "
            "np.float32"
        ) from None


def _of_class(kind: Any) -> Any:
    """For a class such as np.dtypes.Float32DType, which np.dtype takes to mean objects."""
    # Those of text and times cannot be called without a size, but their scalar type will do.
    return kind.type if type(np.dtype(kind.type)) is kind else kind()


def require_plain_bytes(dtype: np.dtype[Any], library: str) -> None:
    if dtype.hasobject or dtype.kind in "SUmM" or dtype.type is np.void or not dtype.isnative:
        raise TypeError(f"{library} arrays cannot hold {dtype}; use a NumPy array")
