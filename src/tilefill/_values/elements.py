"""What the stored elements of an array mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .casting import cast
from .quantization import Quantization, dequantize

Element = np.dtype[Any] | str  # a name, if NumPy does not have the dtype


class Elements:
    quantization: Quantization | None = None

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype  # of the views: the elements' own, or an integer as wide

    @property
    def element(self) -> Element:
        return self.dtype

    @property
    def own_dtype(self) -> Any:
        """The dtype, or the library's own if NumPy does not have it."""
        return self.dtype

    @property
    def meaning(self) -> Quantization | Element | None:
        """What `dtype` alone does not tell. Native code compares elements by these two."""
        return self.quantization or (None if self.element is self.dtype else self.element)

    def describe(self) -> str:
        return (
            f"{self.element} with {self.quantization}" if self.quantization else f"{self.element}"
        )

    def holds_same_elements(self, other: "Elements") -> bool:
        return self is other or (
            self.element == other.element and self.quantization == other.quantization
        )

    def cast(self, value: Any) -> NDArray[Any]:
        """Host values as they are stored."""
        return cast(value, self.dtype)

    def values(self, stored: NDArray[Any]) -> NDArray[Any]:
        """What stored elements on the host mean, in a dtype that NumPy has."""
        return dequantize(stored, self.quantization) if self.quantization else stored

    def zero(self) -> NDArray[Any]:
        return self.cast(0) if self.quantization else np.zeros((), self.dtype)

    def one(self) -> NDArray[Any]:
        return self.cast(1) if self.dtype.kind in "biuf" else np.ones((), self.dtype)
