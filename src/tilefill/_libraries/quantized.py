"""QuantizedArray, which gives the stored integers of any library a meaning."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._errors import named
from .._plan import Shape
from .._run.adapter import Adapter
from .._values.memory import making_room
from .._values.quantization import Quantization, check_storage, dequantize, quantize
from .._values.views import DeviceArray, View
from . import lookup


def _stored_integers(data: Any, quantization: Quantization) -> Any:
    adapter, array = lookup.adapt(data)
    if adapter.quantization or adapter.is_lazy:
        raise TypeError("the data must be a plain integer array; pass the stored values")
    check_storage(quantization, adapter.element)
    if adapter.is_opaque:
        adapter.view(array)  # refuses most of them
    return array


class QuantizedArray:
    """Stored integers `data` that stand for `scale * (data - zero_point)`.

    Raises TypeError unless `data` is int8, uint8, int16, uint16 or int32 and in memory, and
    ValueError if the zero point does not fit it.
    """

    __slots__ = ("_data", "_quantization")

    def __init__(self, data: Any, quantization: Quantization) -> None:
        self._data = named("QuantizedArray", _stored_integers, data, quantization)
        self._quantization = quantization

    def _with_data(self, data: Any) -> QuantizedArray:
        return QuantizedArray(data, self._quantization)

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
            with adapter.as_current():
                steps = adapter.astype(data, "float64") - quantization.zero_point
                return adapter.astype(steps, "float32") * quantization.scale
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
        self.has_strides = stored.has_strides

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        stored = self.stored.variant(None if inferred else dtype, device)
        if stored.dtype.kind not in "iu" or stored.element is not stored.dtype:
            return stored  # a real dtype holds the real values
        check_storage(self.quantization, stored.element)
        return QuantizedAdapter(stored, self.quantization)

    def view(self, array: QuantizedArray) -> View:
        return self.stored.view(array.data)

    def check_writable(self, array: QuantizedArray) -> None:
        self.stored.check_writable(array.data)

    def mark_written(self, array: QuantizedArray) -> None:
        self.stored.mark_written(array.data)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        return self.stored.allocate(shape)

    def finish(self, handle: Any) -> QuantizedArray:
        array = object.__new__(QuantizedArray)  # its checks would cost more than a small write
        array._data, array._quantization = self.stored.finish(handle), self.quantization
        return array

    def permuted(self, array: QuantizedArray, axes: Shape) -> QuantizedArray:
        return array._with_data(self.stored.permuted(array.data, axes))

    def cast(self, value: Any) -> NDArray[Any]:
        return quantize(value, self.quantization, self.dtype)

    def to_numpy(self, array: QuantizedArray) -> NDArray[Any]:
        return self.values(self.stored.to_numpy(array.data))

    def flatten(self, array: QuantizedArray) -> QuantizedArray:
        return array._with_data(self.stored.flatten(array.data))

    def part(self, array: QuantizedArray, start: int, end: int) -> QuantizedArray:
        return array._with_data(array.data[start:end])

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        return self.stored.upload(host)


def stored_adapter(adapter: Adapter) -> Adapter:
    """The adapter of the integers inside a QuantizedArray, or else `adapter` itself."""
    return adapter.stored if isinstance(adapter, QuantizedAdapter) else adapter


def _adapt(array: QuantizedArray) -> tuple[Adapter, QuantizedArray]:
    return QuantizedAdapter(lookup.adapt(array.data)[0], array.quantization), array


lookup.by_type[QuantizedArray] = _adapt
native.connect(quantized_type=QuantizedArray, unwrap=operator.attrgetter("_data", "_quantization"))
