"""From `dtype`, `scale`, `mean` and `std` to the result's elements and a job's conversion."""

import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import named
from .._libraries.creation import with_dtype
from .._libraries.lookup import adapt
from .._libraries.opaque import along
from .._libraries.operands import NUMBERS, is_opaque_value, operand
from .._plan import Shape
from .._run.adapter import Adapter
from .._tilefill_native import check_in_place
from .._values.casting import cast
from .._values.conversion import NATIVE_TYPES, Conversion, Steps, is_float, working_dtype

_NEUTRAL = {"scale": np.array(1), "mean": np.array(0), "std": np.array(1)}

# Whether an axis of the source reaches the result as it is: not padded, cropped or moved.
IsKept = Callable[[int], bool]


class Asked:
    """The arguments as the caller gave them."""

    __slots__ = ("computes", "dtype", "mean", "scale", "std")

    def __init__(self, dtype: Any, scale: Any, mean: Any, std: Any) -> None:
        self.dtype, self.scale, self.mean, self.std = dtype, scale, mean, std
        self.computes = not (scale is None and mean is None and std is None)

    def dtype_with(self, out: Adapter | None) -> Any:
        """Arithmetic takes its dtype from `out`, but a plain cast must be asked for."""
        follows_out = self.dtype is None and out is not None and self.computes
        return out.own_dtype if out and follows_out else self.dtype

    def result_for(self, source: Adapter, out: Adapter | None) -> Adapter:
        if not self.computes:
            return with_dtype(source, self.dtype)
        dtype = self.dtype_with(out)
        result = with_dtype(source, np.float32 if dtype is None and not is_float(source) else dtype)
        if not is_float(result):
            origin = "out holds" if self.dtype is None else "dtype is"
            raise TypeError(
                f"scale, mean and std give floats, but {origin} {result.describe()}; "
                "use a float dtype such as float32"
            )
        return result

    def conversion(
        self, source: Adapter, result: Adapter, shape: Shape, is_kept: IsKept
    ) -> Conversion | None:
        """The conversion, or None for a plain copy. `shape` is the source's, or an item's."""
        if self.computes:
            check_scalable(source)
            steps = Steps(self.scale is not None, self.mean is not None, self.std is not None)
            conversion = Conversion(source, result, steps, self._factors(result, shape, is_kept))
        elif source.holds_same_elements(result):
            return None
        else:
            conversion = Conversion(source, result)
        if conversion.native_types:
            return conversion
        if not can_convert(source, result):
            raise _not_convertible(source, result)
        if 0 not in shape:
            _check_pair(conversion, source, result)
        return conversion

    def _factors(self, result: Adapter, shape: Shape, is_kept: IsKept) -> Any:
        dtype, rows = working_dtype(result), []
        for name, given in zip(_NEUTRAL, (self.scale, self.mean, self.std), strict=True):
            factor = _NEUTRAL[name] if given is None else named(name, _numbers, given, result)
            rows.append(_fitted(name, factor, shape, is_kept) if factor.ndim else factor)
        on_host = [row if isinstance(row, np.ndarray) else _NEUTRAL["std"] for row in rows]
        check_in_place(*on_host)  # reading one may have moved an earlier one
        factors = np.empty((len(rows), *np.broadcast(*on_host).shape), dtype)
        factors[0], factors[1], factors[2] = on_host
        if np.count_nonzero(deviations := factors[2, ...]) < deviations.size:
            raise ValueError(
                f"std={reprlib.repr(self.std)} has a zero, as {dtype}; divide by something else"
            )
        return factors if all(map(operator.is_, rows, on_host)) else rows


def check_scalable(source: Adapter) -> None:
    if source.dtype.kind in "SUTmM":  # which a cast would turn into numbers
        raise TypeError(f"cannot scale {source.describe()}; convert it to numbers first")


def _check_pair(conversion: Conversion, source: Adapter, result: Adapter) -> None:
    """Refuses elements of a kind that no values would make fit, such as complex ones as reals."""
    try:
        if not result.dtype.itemsize and result.dtype.names is None:
            raise TypeError("that dtype has no width, as 'U8' and StringDType do")
        conversion.apply(np.empty(0, source.dtype), _NEUTRAL.values())
    except (TypeError, ValueError) as error:
        problem = f"cannot convert {source.describe()} to {result.describe()}"
        raise type(error)(
            f"{problem} ({error.__context__ or error}); choose another dtype"
        ) from None


def can_convert(source: Adapter, result: Adapter) -> bool:
    if source.quantization and result.quantization:
        return False
    is_free = source.device_type == "cpu" or source.is_opaque
    return is_free or Conversion(source, result).native_types is not None


def _not_convertible(source: Adapter, result: Adapter) -> Exception:
    problem = f"cannot convert {source.describe()} to {result.describe()}"
    if source.quantization:
        return ValueError(f"{problem}; dequantize it first")
    types = ", ".join(NATIVE_TYPES)
    return TypeError(f"{problem} on {source.device}, only between {types}; convert it first")


def _numbers(given: Any, result: Adapter) -> Any:
    """An array that the working dtype can be assigned."""
    dtype = working_dtype(result)
    if type(given) in NUMBERS:
        return cast(given, dtype)
    if type(given) is np.ndarray and given.dtype.kind in "iuf":
        return given
    if result.is_opaque and is_opaque_value(given):
        return operand(given, result.variant(dtype))
    adapter, array = adapt(given)
    if adapter.needs_gradient(array):
        raise ValueError("no gradient flows to it; detach it")
    values = adapter.to_numpy(array)
    has_none = values.dtype.kind == "O" and any(value is None for value in values.flat)
    if has_none or values.dtype.kind in "SUTmM":  # which a cast would turn into numbers
        raise TypeError(f"{reprlib.repr(given)} is not made of numbers; pass numbers")
    return values if values.dtype.kind in "iuf" else cast(values, dtype)


def _fitted(name: str, factor: Any, shape: Shape, is_kept: IsKept) -> Any:
    """`factor` with no more axes than the source, and a length of 1 on each that is not kept."""
    # An empty batch may not even know the shape of an item.
    if 0 in shape and 0 not in factor.shape:
        return factor.reshape(-1)[0, ...]
    given, problem = tuple(factor.shape), None
    for axis, length in enumerate(given, -len(given)):
        if length == 1:
            continue
        if axis < -len(shape) or length != shape[axis]:
            problem = f"does not broadcast against {shape}"
        elif length and not is_kept(axis % len(shape)):
            whole, factor = factor, along(factor, axis % len(given), slice(1))
            if not (isinstance(whole, np.ndarray) and (whole == factor).all()):
                problem = f"varies along axis {axis % len(shape)}, which is padded or cut"
        if problem:
            raise ValueError(f"{name} of shape {given} {problem}; {_advice(given, shape, is_kept)}")
    if 0 in given:  # then there is no element to convert, though the padded result may have some
        return _NEUTRAL["std"]
    extra = len(given) - len(shape)
    return factor.reshape(factor.shape[extra:]) if extra > 0 else factor


def _advice(given: Shape, shape: Shape, is_kept: IsKept) -> str:
    for axis, length in enumerate(shape):
        if given == (length,) and is_kept(axis):
            return f"for axis {axis}, give it the shape {given + (1,) * (len(shape) - axis - 1)}"
    return "pass a scalar, or an array that varies only along axes that keep their size"
