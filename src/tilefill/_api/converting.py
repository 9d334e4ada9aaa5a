"""From `dtype`, `scale`, `mean` and `std` to the result's elements and a job's conversion."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import named
from .._libraries.creation import with_dtype
from .._libraries.lookup import adapt, is_library_array
from .._libraries.operands import NUMBERS
from .._plan import Shape
from .._run.adapter import Adapter
from .._values.casting import cast
from .._values.conversion import NATIVE_TYPES, Conversion, Steps, is_float, working_dtype
from .._values.reading import as_array

_NEUTRAL = {"scale": 1, "mean": 0, "std": 1}

# Whether an axis of the source reaches the result as it is: not padded, cropped or moved.
IsKept = Callable[[int], bool]


class Asked(NamedTuple):
    """The arguments as the caller gave them."""

    dtype: Any = None
    scale: Any = None
    mean: Any = None
    std: Any = None

    @property
    def computes(self) -> bool:
        return not (self.scale is None and self.mean is None and self.std is None)

    def dtype_with(self, out: Adapter | None) -> Any:
        """Arithmetic takes its dtype from `out`, but a plain cast must be asked for."""
        follows_out = self.dtype is None and out is not None and self.computes
        return out.own_dtype if out and follows_out else self.dtype

    def result_for(self, source: Adapter, out: Adapter | None) -> Adapter:
        dtype = self.dtype_with(out)
        if not self.computes:
            return with_dtype(source, dtype)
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
        """None if elements are copied as they are. `shape` is that of the source, or of an item."""
        if self.computes:
            if source.dtype.kind in "SUTmM":
                raise TypeError(f"cannot scale {source.describe()}; convert it to numbers first")
            steps = Steps(self.scale is not None, self.mean is not None, self.std is not None)
            conversion = Conversion(source, result, steps, self._factors(result, shape, is_kept))
        elif source.holds_same_elements(result):
            return None
        else:
            conversion = Conversion(source, result)
        if problem := why_not_convertible(source, result):
            raise problem
        if 0 not in shape and not conversion.native_types:
            # Refuses now a pair that no values would suit, such as complex to real.
            conversion.apply(np.empty(0, source.dtype), _NEUTRAL.values())
        return conversion

    def _factors(self, result: Adapter, shape: Shape, is_kept: IsKept) -> NDArray[Any]:
        dtype, rows = working_dtype(result), []
        for name, given in zip(_NEUTRAL, (self.scale, self.mean, self.std), strict=True):
            factor = named(name, _numbers, _NEUTRAL[name] if given is None else given, dtype)
            rows.append(_fitted(name, factor, shape, is_kept) if factor.ndim else factor)
        if not rows[-1].all():
            raise ValueError(
                f"std={reprlib.repr(self.std)} has a zero, as {dtype}; divide by something else"
            )
        factors = np.empty((len(rows), *np.broadcast(*rows).shape), dtype)
        factors[0], factors[1], factors[2] = rows
        return factors


def why_not_convertible(source: Adapter, result: Adapter) -> Exception | None:
    problem = f"cannot convert {source.describe()} to {result.describe()}"
    if source.quantization and result.quantization:
        return ValueError(f"{problem}; dequantize it first")
    if source.device_type != "cpu" and not Conversion(source, result).native_types:
        types = ", ".join(NATIVE_TYPES)
        return TypeError(f"{problem} on {source.device}, only between {types}; convert it first")
    return None


def _numbers(given: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if type(given) in NUMBERS:
        return cast(given, dtype)
    if is_library_array(given):
        adapter, array = adapt(given)
        if adapter.needs_gradient(array):
            raise ValueError("no gradient flows to it; detach it")
        values = adapter.to_numpy(array)
    else:
        values = as_array(given)
    has_none = values.dtype.kind == "O" and any(value is None for value in values.flat)
    if has_none or values.dtype.kind in "SUTmM":  # which a cast would turn into numbers
        raise TypeError(f"{reprlib.repr(given)} is not made of numbers; pass numbers")
    return cast(values, dtype)


def _fitted(name: str, factor: NDArray[Any], shape: Shape, is_kept: IsKept) -> NDArray[Any]:
    """`factor` with the source's rank, and a length of 1 on each axis that is not kept."""
    given, rank = factor.shape, len(shape)
    lengths = ((1,) * rank + given)[len(given) :]
    has_extra_axes = any(length != 1 for length in given[: max(len(given) - rank, 0)])
    if has_extra_axes or any(n not in (1, size) for n, size in zip(lengths, shape, strict=True)):
        problem = f"{name} of shape {given} does not broadcast against {shape}"
        raise ValueError(f"{problem}; {_advice(given, shape, is_kept)}")
    factor = factor.reshape(lengths)
    for axis, length in enumerate(lengths):
        if length > 1 and not is_kept(axis):
            first = factor.take([0], axis)
            if not (factor == first).all():
                problem = (
                    f"{name} of shape {given} varies along axis {axis}, which is padded or cut"
                )
                raise ValueError(f"{problem}; {_advice(given, shape, is_kept)}")
            factor = first
    return factor


def _advice(given: Shape, shape: Shape, is_kept: IsKept) -> str:
    for axis, length in enumerate(shape):
        if given == (length,) and is_kept(axis):
            return f"for axis {axis}, give it the shape {given + (1,) * (len(shape) - axis - 1)}"
    return "pass a scalar, or an array that varies only along axes that keep their size"
