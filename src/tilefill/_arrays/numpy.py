from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._reading import as_array
from .base import Adapter, numpy_dtype, require_host


class NumpyAdapter(Adapter):
    library = "NumPy"

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        require_host(device, self.library)
        return self if dtype is None else NumpyAdapter(numpy_dtype(dtype))

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def writable_view(self, array: NDArray[Any]) -> NDArray[Any]:
        if not array.flags.writeable:
            raise ValueError("out is read-only; pass a writable array")
        return array

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        return native.Items.from_arrays(items) if isinstance(items[0], np.ndarray) else None


def adapt(x: Any) -> tuple[Adapter, NDArray[Any]]:
    array = as_array(x)
    return NumpyAdapter(array.dtype), array
