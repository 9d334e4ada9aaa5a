"""What happens to each element on its way from the source to the result."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .casting import cast
from .elements import Element, Elements

# The types that our own kernels convert between.
INTEGER_TYPES = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
NATIVE_TYPES = ("bool", *INTEGER_TYPES, "float16", "bfloat16", "float32", "float64")

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Steps(NamedTuple):
    """Which steps of (x * scale - mean) / std are taken."""

    multiplies: bool = False
    subtracts: bool = False
    divides: bool = False


class Conversion(NamedTuple):
    source: Elements
    result: Elements
    steps: Steps = Steps()
    # The scales, means and deviations, stacked, if any step is taken. Each broadcasts against the
    # result, and that of a step which is not taken changes nothing. A list if one is opaque.
    factors: NDArray[Any] | None = None

    @property
    def key(self) -> tuple[Any, ...]:
        """All that a launch may depend on. The factors' values are not part of it."""
        source, result, steps, factors = self
        elements = source.element, source.quantization, result.element, result.quantization
        return elements, steps, None if factors is None else factors.shape

    @property
    def native_types(self) -> tuple[str, str] | None:
        """The names of both types, unless the pair is left to NumPy."""
        source, result = self.source, self.result
        is_quantized = source.quantization or result.quantization
        return None if is_quantized else _native_types(source.element, result.element)

    @property
    def may_fail(self) -> bool:
        """Whether the casting rule may refuse an element."""
        source, result = self.source.element, self.result.element
        if self.source.quantization or self.result.quantization:
            return True
        if _kind(source) in "biufc" and _kind(result) == "c":
            return False
        if _kind(source) in "biuf" and _kind(result) in "bf":  # the narrowest may lack infinity
            return _kind(result) == "f" and self.result.dtype.itemsize == 1
        are_integers = _kind(source) in "biu" and _kind(result) in "iu"
        return not (are_integers and np.can_cast(source, result))

    def apply(self, stored: NDArray[Any], factors: Any) -> NDArray[Any]:
        """In NumPy, for host elements and the three factors that belong to them."""
        values = self.source.values(stored)
        with np.errstate(invalid="ignore", under="ignore"):  # the kernels report only an overflow
            if self.factors is not None:
                values = cast(values, self.factors.dtype)
                operations = np.multiply, np.subtract, np.divide
                for is_taken, operation, factor in zip(
                    self.steps, operations, factors, strict=True
                ):
                    values = operation(values, factor) if is_taken else values
            return self.result.cast(values)


def integer_bits(element: Element) -> tuple[int, bool]:
    """For one of INTEGER_TYPES: the bits of its magnitude, and whether it has a sign."""
    dtype = np.dtype(element)
    return 8 * dtype.itemsize - (dtype.kind == "i"), dtype.kind == "i"


def is_float(elements: Elements) -> bool:
    return _kind(elements.element) == "f"


def working_dtype(result: Elements) -> np.dtype[Any]:
    """The dtype in which the arithmetic is done."""
    return _FLOAT64 if result.dtype.kind == "f" and result.dtype.itemsize == 8 else _FLOAT32


@functools.lru_cache(maxsize=256)
def _kind(element: Element) -> str:
    """As `dtype.kind`, but "f" also for the floats that are not NumPy's own."""
    if isinstance(element, str) or element.isbuiltin == 2:
        return "f" if str(element).startswith(("float", "bfloat")) else "V"
    return element.kind


@functools.lru_cache(maxsize=256)
def _native_types(source: Element, result: Element) -> tuple[str, str] | None:
    names = str(source), str(result)  # one in the other byte order is written as ">i2"
    return names if set(names) <= set(NATIVE_TYPES) else None
