# What a type checker sees of the array functions. It is a stub so that importing costs nothing for
# it. Arrays are described by their methods. Each function's usual call comes first, since a
# wrapper such as a compiler takes only the first overload.
# mypy: disable-error-code="overload-overlap"

from collections.abc import Iterable, Mapping, Sequence
from typing import (
    Any,
    Generic,
    Literal,
    Protocol,
    SupportsIndex,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._batch.collate import Collate as Collate
from .._batch.ragged import Ragged as Ragged
from .._values.quantization import Quantization

T = TypeVar("T", covariant=True)

class Reshapes(Protocol[T]):
    """An array of a supported library. Like `reshape`, we return that library's plain type."""

    def reshape(self, shape: list[int], /) -> T: ...

class Wraps(Protocol[T]):
    def _with_data(self, data: Any) -> T: ...  # as a QuantizedArray does

class HasShape(Protocol):
    @property
    def shape(self) -> Any: ...

class ArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...

class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...

Array = Reshapes[T] | Wraps[T]
Model = Reshapes[T] | type[T]  # as `like`
Out = TypeVar("Out", bound=HasShape)
AnyNumpy = NDArray[Any]
NumpyInput = AnyNumpy | Sequence[Any] | np.generic | complex  # always gives a NumPy array
Integers = SupportsIndex | Sequence[SupportsIndex] | HasShape
Rows = Integers | Sequence[Integers]
Widths = Rows | Mapping[int, Any]
DType = DTypeLike | None
Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
Host = Literal["cpu"] | None
Side = Literal["left", "right", "center"]
Cut = bool | np.bool | Side
Order = Literal["C", "F", "K"]
Sizes = Integers | Sequence[SupportsIndex | None] | None
Items = Iterable[Any] | HasShape | ArrowArray | ArrowStream

class Home(TypedDict, total=False):
    like: object
    device: object
    quantization: Quantization | None
    order: Order

class Like(TypedDict, total=False):
    order: Order
    shape: Integers | None
    device: object

class Arithmetic(TypedDict, total=False):
    scale: object
    mean: object
    std: object
    order: Order

class Converting(Arithmetic, Generic[T], total=False):
    """With a `dtype` of type T."""

    dtype: T

class Values(Converting[T], total=False):
    constant_values: object
    value: object

class Placing(Converting[T], total=False):
    axis: Integers | None
    side: Side | Sequence[Side]
    multiple_of: Integers
    truncate: Cut | Sequence[Cut]

class Slot(Placing[T], total=False):
    value: object

class Options(Placing[T], total=False):
    shape: Sizes
    at: Rows | None
    mode: Mode

class Masked(Options[T]):
    return_mask: Literal[True]

class AnyMask(Masked[T], total=False):
    mask_dtype: object

class Unmasked(Options[T], total=False):
    mask_dtype: object
    return_mask: Literal[False]

@overload
def full(
    shape: Integers,
    fill_value: NumpyInput | Reshapes[Any],
    dtype: DType = None,
    *,
    like: NumpyInput | None = None,
    device: Host = None,
    order: Order = ...,
) -> AnyNumpy: ...
@overload
def full(
    shape: Integers,
    fill_value: Any,
    dtype: Any = None,
    *,
    like: Reshapes[T],
    device: Any = None,
    order: Order = ...,
) -> T: ...
@overload
def full(shape: Integers, fill_value: Any, dtype: Any = None, **options: Unpack[Home]) -> Any: ...
@overload
def zeros(
    shape: Integers,
    dtype: DType = None,
    *,
    like: NumpyInput | None = None,
    device: Host = None,
    order: Order = ...,
) -> AnyNumpy: ...
@overload
def zeros(
    shape: Integers, dtype: Any = None, *, like: Reshapes[T], device: Any = None, order: Order = ...
) -> T: ...
@overload
def zeros(shape: Integers, dtype: Any = None, **options: Unpack[Home]) -> Any: ...
@overload
def ones(
    shape: Integers,
    dtype: DType = None,
    *,
    like: NumpyInput | None = None,
    device: Host = None,
    order: Order = ...,
) -> AnyNumpy: ...
@overload
def ones(
    shape: Integers, dtype: Any = None, *, like: Reshapes[T], device: Any = None, order: Order = ...
) -> T: ...
@overload
def ones(shape: Integers, dtype: Any = None, **options: Unpack[Home]) -> Any: ...
@overload
def full_like(x: Array[T], fill_value: Any, dtype: None = None, **options: Unpack[Like]) -> T: ...
@overload
def full_like(
    x: NumpyInput, fill_value: Any, dtype: Any = None, **options: Unpack[Like]
) -> AnyNumpy: ...
@overload
def full_like(x: Reshapes[T], fill_value: Any, dtype: object, **options: Unpack[Like]) -> T: ...
@overload
def full_like(x: object, fill_value: Any, dtype: Any = None, **options: Unpack[Like]) -> Any: ...
@overload
def zeros_like(x: Array[T], dtype: None = None, **options: Unpack[Like]) -> T: ...
@overload
def zeros_like(x: NumpyInput, dtype: Any = None, **options: Unpack[Like]) -> AnyNumpy: ...
@overload
def zeros_like(x: Reshapes[T], dtype: object, **options: Unpack[Like]) -> T: ...
@overload
def zeros_like(x: object, dtype: Any = None, **options: Unpack[Like]) -> Any: ...
@overload
def ones_like(x: Array[T], dtype: None = None, **options: Unpack[Like]) -> T: ...
@overload
def ones_like(x: NumpyInput, dtype: Any = None, **options: Unpack[Like]) -> AnyNumpy: ...
@overload
def ones_like(x: Reshapes[T], dtype: object, **options: Unpack[Like]) -> T: ...
@overload
def ones_like(x: object, dtype: Any = None, **options: Unpack[Like]) -> Any: ...
@overload
def tile(x: Array[T], reps: Integers, *, out: None = None) -> T: ...
@overload
def tile(x: object, reps: Integers, *, out: None = None) -> AnyNumpy: ...
@overload
def tile(x: object, reps: Integers, *, out: Out) -> Out: ...
@overload
def expand(x: Array[T], shape: Integers, *, out: None = None) -> T: ...
@overload
def expand(x: object, shape: Integers, *, out: None = None) -> AnyNumpy: ...
@overload
def expand(x: object, shape: Integers, *, out: Out) -> Out: ...
@overload
def repeat(x: Array[T], repeats: Rows, axis: Integers | None = None, *, out: None = None) -> T: ...
@overload
def repeat(
    x: object, repeats: Rows, axis: Integers | None = None, *, out: None = None
) -> AnyNumpy: ...
@overload
def repeat(x: object, repeats: Rows, axis: Integers | None = None, *, out: Out) -> Out: ...
@overload
def copy(
    x: Array[T], dtype: None = None, *, out: None = None, **options: Unpack[Arithmetic]
) -> T: ...
@overload
def copy(
    x: NumpyInput, dtype: DType = None, *, out: None = None, **options: Unpack[Arithmetic]
) -> AnyNumpy: ...
@overload
def copy(
    x: NumpyInput, dtype: Any = None, *, out: None = None, **options: Unpack[Arithmetic]
) -> Any: ...
@overload
def copy(
    x: Reshapes[T], dtype: Any = None, *, out: None = None, **options: Unpack[Arithmetic]
) -> T: ...
@overload
def copy(
    x: object, dtype: DType = None, *, out: None = None, **options: Unpack[Arithmetic]
) -> AnyNumpy: ...
@overload
def copy(x: object, dtype: Any = None, *, out: Out, **options: Unpack[Arithmetic]) -> Out: ...
@overload
def pad(
    x: Array[T],
    pad_width: Widths,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Values[None]],
) -> T: ...
@overload
def pad(
    x: NumpyInput,
    pad_width: Widths,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Values[DType]],
) -> AnyNumpy: ...
@overload
def pad(
    x: NumpyInput,
    pad_width: Widths,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Values[Any]],
) -> Any: ...
@overload
def pad(
    x: Reshapes[T],
    pad_width: Widths,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Values[Any]],
) -> T: ...
@overload
def pad(
    x: object,
    pad_width: Widths,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Values[DType]],
) -> AnyNumpy: ...
@overload
def pad(
    x: object, pad_width: Widths, mode: Mode = ..., *, out: Out, **options: Unpack[Values[Any]]
) -> Out: ...
@overload
def pad_to(
    x: Array[T],
    shape: Sizes = None,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Slot[None]],
) -> T: ...
@overload
def pad_to(
    x: NumpyInput,
    shape: Sizes = None,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Slot[DType]],
) -> AnyNumpy: ...
@overload
def pad_to(
    x: NumpyInput,
    shape: Sizes = None,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Slot[Any]],
) -> Any: ...
@overload
def pad_to(
    x: Reshapes[T],
    shape: Sizes = None,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Slot[Any]],
) -> T: ...
@overload
def pad_to(
    x: object,
    shape: Sizes = None,
    mode: Mode = ...,
    *,
    out: None = None,
    **options: Unpack[Slot[DType]],
) -> AnyNumpy: ...
@overload
def pad_to(
    x: object, shape: Sizes = None, mode: Mode = ..., *, out: Out, **options: Unpack[Slot[Any]]
) -> Out: ...
@overload
def pad_batch(
    items: Iterable[Array[T]], value: object = 0, **options: Unpack[Unmasked[None]]
) -> T: ...
@overload
def pad_batch(
    items: Iterable[NumpyInput], value: object = 0, **options: Unpack[Unmasked[DType]]
) -> AnyNumpy: ...
@overload
def pad_batch(
    items: Iterable[NumpyInput], value: object = 0, **options: Unpack[Masked[DType]]
) -> tuple[AnyNumpy, NDArray[np.bool]]: ...
@overload
def pad_batch(
    items: Iterable[Reshapes[T]], value: object = 0, **options: Unpack[AnyMask[None]]
) -> tuple[T, T]: ...
@overload
def pad_batch(
    items: Items, value: object = 0, *, like: Model[T], **options: Unpack[Unmasked[Any]]
) -> T: ...
@overload
def pad_batch(
    items: Items, value: object = 0, *, like: Model[T], **options: Unpack[AnyMask[Any]]
) -> tuple[T, T]: ...
@overload
def pad_batch(
    items: Items, value: object = 0, *, out: Out, **options: Unpack[AnyMask[Any]]
) -> tuple[Out, Any]: ...
@overload
def pad_batch(
    items: Items, value: object = 0, *, out: Out, **options: Unpack[Unmasked[Any]]
) -> Out: ...
@overload
def pad_batch(
    items: Items, value: object = 0, *, out: Any = None, **options: Unpack[AnyMask[Any]]
) -> tuple[Any, Any]: ...
@overload
def pad_batch(
    items: Items,
    value: object = 0,
    *,
    return_mask: bool = False,
    mask_dtype: object = ...,
    like: object = None,
    out: Any = None,
    **options: Unpack[Options[Any]],
) -> Any: ...
def fill(out: Out, value: object) -> Out: ...
def pack(
    items: Items,
    *,
    axis: Integers = 0,
    dtype: object = None,
    scale: object = None,
    mean: object = None,
    std: object = None,
    like: object = None,
    out: HasShape | None = None,
) -> Ragged: ...
def unpad(batch: object, mask: object) -> Ragged: ...
