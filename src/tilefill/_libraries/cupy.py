import contextlib
from collections.abc import Iterator
from typing import Any, Self

import cupy
import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._run.adapter import Adapter
from .._values.views import DeviceArray
from .base import refuse_capture
from .devices import DeviceAdapter


class CupyAdapter(DeviceAdapter):
    library = "CuPy"
    device_type = "rocm" if cupy.cuda.runtime.is_hip else "cuda"  # it calls both "cuda"
    has_strides = True

    def __init__(self, dtype: np.dtype[Any], index: int) -> None:
        # Other libraries work on other streams, so their arrays must not count as on this device.
        self.dtype, self.device, self._index = dtype, f"{self.device_type}:{index} (CuPy)", index

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array.dtype, array.device.id)

    def locate(self, array: Any) -> tuple[int, Shape]:
        return array.data.ptr, array.strides

    def empty(self, shape: Shape) -> Any:
        with self.as_current():
            return cupy.empty(shape, self.dtype)

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        index = self._index if device is None else getattr(device, "id", device)
        if not isinstance(index, int):
            raise TypeError(f"for CuPy, device= is an index or a cupy.cuda.Device, got {device!r}")
        return CupyAdapter(self._held(dtype), index)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        with self.as_current():
            return np.asarray(array.get())

    def extremes(self, array: Any) -> NDArray[Any]:
        with self.as_current():
            return np.array([array.min().get(), array.max().get()])

    def flatten(self, array: Any) -> Any:
        with self.as_current():
            return array.reshape(-1)

    def as_current(self) -> Any:
        return cupy.cuda.Device(self._index)

    def queue(self) -> tuple[int, int]:
        return self._index, cupy.cuda.get_current_stream(self._index).ptr

    @contextlib.contextmanager
    def making_tables(self) -> Iterator[None]:
        with self.as_current():
            refuse_capture(cupy.cuda.get_current_stream(self._index).is_capturing())
            yield

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        with self.making_tables():
            # CuPy stages pageable memory, such as this copy, until the transfer is over. It would
            # read pinned memory late, and would lose the sign of a 0-D -0.0.
            return self.view(cupy.asarray(host.flatten()).reshape(host.shape))


def adapt(array: Any) -> tuple[Adapter, Any]:
    return CupyAdapter.of(array), array


def default_adapter(device: str) -> Adapter:
    return adapt(cupy.empty(0))[0]
