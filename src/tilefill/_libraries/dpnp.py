from typing import Any, Self

import dpnp
import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._run.adapter import Adapter
from .._values.views import DeviceArray
from .devices import DeviceAdapter


class DpnpAdapter(DeviceAdapter):
    library = "dpnp"
    device_type = "sycl"
    has_strides, flatten = True, Adapter.flatten

    def __init__(self, dtype: np.dtype[Any], queue: Any, usm_type: str) -> None:
        self.dtype, self.device, self._usm_type = dtype, queue, usm_type

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array.dtype, array.sycl_queue, array.usm_type)

    def locate(self, array: Any) -> tuple[int, Shape]:
        return array.data.ptr, array.strides

    def empty(self, shape: Shape) -> Any:
        return dpnp.empty(shape, dtype=self.dtype, sycl_queue=self.device, usm_type=self._usm_type)

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        queue = self.device if device is None else dpnp.empty(0, device=device).sycl_queue
        return DpnpAdapter(self._held(dtype), queue, self._usm_type)

    def check_writable(self, array: Any) -> None:
        if not array.flags.writable:
            raise ValueError("out is read-only; pass a writable array")

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.asnumpy())

    def extremes(self, array: Any) -> NDArray[Any]:
        return np.array([array.min().asnumpy(), array.max().asnumpy()])

    def queue(self) -> Any:
        return self.device

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        return self.view(dpnp.asarray(host, order="C", sycl_queue=self.device))


def adapt(array: Any) -> tuple[Adapter, Any]:
    return DpnpAdapter.of(array), array


def default_adapter(device: str) -> Adapter:
    return adapt(dpnp.empty(0))[0]
