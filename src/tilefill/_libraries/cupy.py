import contextlib
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._run.adapter import Adapter
from .._values.views import DeviceArray, View
from .base import numpy_dtype, refuse_capture, require_plain_bytes


class CupyAdapter(Adapter):
    library = "CuPy"
    device_type = "rocm" if cupy.cuda.runtime.is_hip else "cuda"  # it calls both "cuda"

    def __init__(self, dtype: np.dtype[Any], index: int) -> None:
        # Other libraries work on other streams, so their arrays must not count as on this device.
        self.dtype, self.device, self._index = dtype, f"{self.device_type}:{index} (CuPy)", index

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        wanted = self.dtype if dtype is None else numpy_dtype(dtype)
        require_plain_bytes(wanted, self.library)
        index = self._index if device is None else getattr(device, "id", device)
        if not isinstance(index, int):
            raise TypeError(f"for CuPy, device= is an index or a cupy.cuda.Device, got {device!r}")
        return CupyAdapter(wanted, index)

    def view(self, array: Any) -> DeviceArray:
        return DeviceArray(array.data.ptr, array.shape, array.strides, array.dtype, self, array)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        with cupy.cuda.Device(self._index):
            array = cupy.empty(shape, self.dtype)
        return array, self.view(array)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def queue(self) -> tuple[int, int]:
        return self._index, cupy.cuda.get_current_stream(self._index).ptr

    @contextlib.contextmanager
    def making_tables(self) -> Iterator[None]:
        with cupy.cuda.Device(self._index):
            refuse_capture(cupy.cuda.get_current_stream(self._index).is_capturing())
            yield

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        with self.making_tables():
            # CuPy stages pageable memory, such as this copy, until the transfer is over. It would
            # read pinned memory late, and would lose the sign of a 0-D -0.0.
            return self.view(cupy.asarray(host.flatten()).reshape(host.shape))


def adapt(array: Any) -> tuple[Adapter, Any]:
    return CupyAdapter(array.dtype, array.device.id), array


def default_adapter(device: str) -> Adapter:
    return adapt(cupy.empty(0))[0]
