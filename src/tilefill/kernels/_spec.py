import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arguments.sizes import integers
from .._libraries.base import numpy_dtype
from .._libraries.creation import adapter_for
from .._libraries.lookup import adapt, is_library_array, library_asked_for
from .._plan import Shape
from .._plan.layout import check_size
from .._run.adapter import Adapter
from .._values.quantization import Quantization, check_storage
from .._values.reading import as_value, is_array, read


@dataclass(frozen=True)
class TensorSpec:
    """A tensor with no memory yet. `dtype` is NumPy's, or its library's if NumPy lacks it."""

    shape: Shape
    dtype: Any
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", integers(self.shape, "TensorSpec: sizes"))
        if not library_asked_for(self.dtype):
            object.__setattr__(self, "dtype", numpy_dtype(self.dtype))
        if min(self.shape, default=0) < 0:
            raise ValueError(f"TensorSpec: sizes cannot be negative, got {self.shape}")
        check_size(self.shape, self.dtype.itemsize)
        if self.quantization is not None:
            check_storage(self.quantization, adapter_for(self.dtype).element)

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)


def spec_of(adapter: Adapter, shape: Shape) -> TensorSpec:
    return TensorSpec(tuple(shape), adapter.own_dtype, adapter.quantization)


def adapt_input(tensor: Any) -> tuple[Adapter, Any]:
    """As `adapt`, but a TensorSpec may stand in for a tensor that comes at run time."""
    if isinstance(tensor, TensorSpec):
        return adapter_for(tensor.dtype, quantization=tensor.quantization), tensor
    adapter, array = adapt(tensor if is_library_array(tensor) else _as_tensor(tensor))
    if adapter.is_lazy:
        raise TypeError("kernels need tensors in memory; compute it, or use the array functions")
    return adapter, array


def _as_tensor(value: Any) -> Any:
    """As NumPy reads it, unless NumPy's fixed width would drop the NULs that end a string."""
    array = as_value(value)
    if array.dtype.kind == "U" and not is_array(value):
        strings = np.array(read(value), object)
        if any(type(string) is str and string.endswith("\0") for string in strings.flat):
            return strings.astype(np.dtypes.StringDType())
    return array
