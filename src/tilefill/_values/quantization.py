"""Per-tensor affine quantization."""

import numbers
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .casting import cast

STORAGE_TYPES = ("int8", "uint8", "int16", "uint16", "int32")
_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True)
class Quantization:
    """A positive `scale` and a whole `zero_point`: real = scale * (stored - zero_point).

    Scales are used and compared as float32, as runtimes hold them.
    """

    scale: float = field(compare=False)
    zero_point: int
    _scale32: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        is_real = isinstance(self.scale, numbers.Real)
        if not is_real or not isinstance(self.zero_point, numbers.Integral):
            raise TypeError(
                "Quantization: pass a real scale and a whole zero point, "
                f"got {self.scale!r} and {self.zero_point!r}"
            )
        scale = float(self.scale)
        if not float(_FLOAT32.smallest_subnormal) <= scale <= float(_FLOAT32.max):
            raise ValueError(
                f"Quantization: the scale must be a positive finite float32, got {scale}"
            )
        object.__setattr__(self, "scale", scale)
        object.__setattr__(self, "zero_point", operator.index(self.zero_point))
        object.__setattr__(self, "_scale32", float(np.float32(scale)))


def check_storage(quantization: Quantization, dtype: np.dtype[Any] | str) -> None:
    if not isinstance(quantization, Quantization):
        raise TypeError(
            f"expected a tilefill.Quantization(scale, zero_point), got {quantization!r}"
        )
    name = dtype if isinstance(dtype, str) else dtype.name
    if name not in STORAGE_TYPES:
        allowed = ", ".join(STORAGE_TYPES)
        raise TypeError(f"quantized values cannot be stored as {name}; use a dtype of {allowed}")
    limits = np.iinfo(name)
    if not limits.min <= quantization.zero_point <= limits.max:
        raise ValueError(
            f"the zero point {quantization.zero_point} does not fit {name}; "
            f"use one from {limits.min} to {limits.max}"
        )


def quantize(value: Any, quantization: Quantization, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As Arm Compute Library: float32 division, ties away from zero, zero point, saturation."""
    with np.errstate(over="ignore"):
        real = cast(value, np.dtype(np.float32))
        quotient = (real / np.float32(quantization.scale)).astype(np.float64)
    if np.isnan(quotient).any():
        raise ValueError(f"cannot quantize {value!r}: NaN has no stored value; pass a real number")
    stored = np.trunc(quotient + np.copysign(0.5, quotient)) + quantization.zero_point
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(stored, limits.min, limits.max)).astype(dtype)


def dequantize(stored: NDArray[Any], quantization: Quantization) -> NDArray[np.float32]:
    steps = (stored.astype(np.int64) - quantization.zero_point).astype(np.float32)
    return np.asarray(steps * np.float32(quantization.scale))
