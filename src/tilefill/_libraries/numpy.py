from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape
from .._run.adapter import Adapter, Opener
from .._values.reading import as_array, lent_memory
from .base import numpy_dtype, require_host


class NumpyAdapter(Adapter):
    library = "NumPy"
    usual_float = np.dtype(np.float64)

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        require_host(device, self.library)
        return self if dtype is None else NumpyAdapter(numpy_dtype(dtype))

    def opener(self, sample: Any) -> Opener | None:
        if sample is None or type(sample) is np.ndarray:
            return Opener()
        if self.dtype.kind == "U":
            return None  # the NULs that end a string would be dropped
        return Opener(np.asarray if isinstance(sample, np.generic) else as_array, lent_memory)

    def check_writable(self, array: NDArray[Any]) -> None:
        if not array.flags.writeable:
            raise ValueError("out is read-only; pass a writable array")

    def permuted(self, array: NDArray[Any], axes: Shape) -> NDArray[Any]:
        return native.permute(array, axes)

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        table = native.Items.from_arrays(items) if isinstance(items[0], np.ndarray) else None
        return table if table is not None and table.dtype == self.dtype else None


def adapt(x: Any) -> tuple[Adapter, NDArray[Any]]:
    array = as_array(x)
    return NumpyAdapter(array.dtype), array
