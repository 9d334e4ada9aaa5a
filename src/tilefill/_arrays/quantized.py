"""QuantizedArray, which gives the stored integers of any library a meaning."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ERRORS, name_operation
from .._memory import making_room
from .._operands import DeviceArray, View
from .._plan import Shape
from .._quantization import Quantization, check_storage, dequantize, quantize
from . import lookup
from .base import Adapter


class QuantizedArray:
    """Stored integers `data` that stand for `scale * (data - zero_point)`."""

    __slots__ = ("_data", "_quantization")

    def __init__(self, data: Any, quantization: Quantization) -> None:
        try:
            adapter, array = lookup.adapt(data)
            if adapter.quantization or adapter.library == "Dask":
                raise TypeError("the data must be a plain integer array; pass the stored values")
            check_storage(quantization, adapter.element)
        except ERRORS as error:
            name_operation(error, "QuantizedArray")
            raise
        self._data, self._quantization = array, quantization

    @property
    def data(self) -> Any:
        return self._data

    @property
    def quantization(self) -> Quantization:
        return self._quantization

    @property
    def shape(self) -> Shape:
        return tuple(self._data.shape)

    @property
    def dtype(self) -> Any:
        return self._data.dtype

    @making_room
    def dequantize(self) -> Any:
        """The real values as float32, in the library and on the device of `data`."""
        data, quantization = self._data, self._quantization
        adapter, _ = lookup.adapt(data)
        if adapter.device_type != "cpu":
            wide = data.double() if adapter.library == "PyTorch" else data.astype("float64")
            steps = wide - quantization.zero_point
            steps = steps.float() if adapter.library == "PyTorch" else steps.astype("float32")
            return steps * quantization.scale
        real = adapter.variant(np.float32)
        handle, view = real.allocate(self.shape)
        np.copyto(view, dequantize(adapter.to_numpy(data), quantization))  # type: ignore[arg-type]
        return real.finish(handle)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        raise TypeError(
            "a QuantizedArray is ambiguous as a NumPy array; use .data or .dequantize()"
        )

    def __repr__(self) -> str:
        return f"QuantizedArray({self._data!r}, {self._quantization})"


class QuantizedAdapter(Adapter):
    quantization: Quantization

    def __init__(self, stored: Adapter, quantization: Quantization) -> None:
        self.stored, self.quantization = stored, quantization
        self.library, self.dtype = stored.library, stored.dtype
        self.device_type, self.device = stored.device_type, stored.device

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        stored = self.stored.variant(None if inferred else dtype, device)
        if stored.dtype.kind not in "iu" or stored.element is not stored.dtype:
            return stored  # a real dtype holds the real values
        check_storage(self.quantization, stored.element)
        return QuantizedAdapter(stored, self.quantization)

    def view(self, array: QuantizedArray) -> View:
        return self.stored.view(array.data)

    def writable_view(self, array: QuantizedArray) -> View:
        return self.stored.writable_view(array.data)

    def mark_written(self, array: QuantizedArray) -> None:
        self.stored.mark_written(array.data)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        return self.stored.allocate(shape)

    def finish(self, handle: Any) -> QuantizedArray:
        return QuantizedArray(self.stored.finish(handle), self.quantization)

    def cast(self, value: Any) -> NDArray[Any]:
        return quantize(value, self.quantization, self.dtype)

    def to_numpy(self, array: QuantizedArray) -> NDArray[Any]:
        return dequantize(self.stored.to_numpy(array.data), self.quantization)

    def flatten(self, array: QuantizedArray) -> QuantizedArray:
        return QuantizedArray(self.stored.flatten(array.data), self.quantization)

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        return self.stored.upload(host)


def _adapt(array: QuantizedArray) -> tuple[Adapter, QuantizedArray]:
    return QuantizedAdapter(lookup.adapt(array.data)[0], array.quantization), array


lookup.by_type[QuantizedArray] = _adapt
