from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape
from .._run.adapter import Adapter
from .._values.reading import as_array
from .base import numpy_dtype, require_host


class NumpyAdapter(Adapter):
    library = "NumPy"
    usual_float = np.dtype(np.float64)

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        require_host(device, self.library)
        return self if dtype is None else NumpyAdapter(numpy_dtype(dtype))

    def check_writable(self, array: NDArray[Any]) -> None:
        if not array.flags.writeable:
            raise ValueError("out is read-only; pass a writable array")

    def permuted(self, array: NDArray[Any], axes: Shape) -> NDArray[Any]:
        return native.permute(array, axes)


def adapt(x: Any) -> tuple[Adapter, NDArray[Any]]:
    array = as_array(x)
    return NumpyAdapter(array.dtype), array
