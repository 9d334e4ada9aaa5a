from typing import Any

import dpnp
import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._run.adapter import Adapter
from .._values.views import DeviceArray, View
from .base import numpy_dtype, require_plain_bytes


class DpnpAdapter(Adapter):
    library = "dpnp"
    device_type = "sycl"

    def __init__(self, dtype: np.dtype[Any], queue: Any, usm_type: str) -> None:
        self.dtype, self.device, self._usm_type = dtype, queue, usm_type

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        wanted = self.dtype if dtype is None else numpy_dtype(dtype)
        require_plain_bytes(wanted, self.library)
        queue = self.device if device is None else dpnp.empty(0, device=device).sycl_queue
        return DpnpAdapter(wanted, queue, self._usm_type)

    def view(self, array: Any) -> DeviceArray:
        return DeviceArray(array.data.ptr, array.shape, array.strides, array.dtype, self, array)

    def check_writable(self, array: Any) -> None:
        if not array.flags.writable:
            raise ValueError("out is read-only; pass a writable array")

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        array = dpnp.empty(shape, dtype=self.dtype, sycl_queue=self.device, usm_type=self._usm_type)
        return array, self.view(array)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.asnumpy())

    def queue(self) -> Any:
        return self.device

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        return self.view(dpnp.asarray(host, order="C", sycl_queue=self.device))


def adapt(array: Any) -> tuple[Adapter, Any]:
    return DpnpAdapter(array.dtype, array.sycl_queue, array.usm_type), array


def default_adapter(device: str) -> Adapter:
    return adapt(dpnp.empty(0))[0]
