"""What an array library answers for: it can view, allocate and wrap its arrays, and record jobs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape
from .._values.casting import cast
from .._values.memory import making_room
from .._values.quantization import Quantization, dequantize
from .._values.views import DeviceArray, View

if TYPE_CHECKING:
    from .job import Job, Target


# A test of an array, and what excuses one that fails it.
Refusals = tuple[tuple[Callable[[Any], bool], Callable[[], bool] | None], ...]


class Doubt(NamedTuple):
    is_raised: Callable[[], object]
    is_excused: Callable[[], object] | None = None


Viewer = Callable[[Any], Any] | tuple[native.TensorReader, int]


class Opener(NamedTuple):
    """A quick way past `adapt` and the checks, for host arrays of one type.

    Native code takes these steps, and skips each that is None. It goes back to the general path if
    a view is None, raises, or has another dtype than the adapter's.
    """

    read: Viewer | None = None  # a function, or a reader with the kind of tensor that it may take
    write: Viewer | None = None
    refusals: Refusals = ()
    write_refusals: Refusals = ()
    unwrap: Callable[[Any], Any] | None = None  # gives what the other steps work on, or None
    is_shut: Callable[[], bool] | None = None  # whether no array may be opened just now
    mark_written: Callable[[tuple[Any, ...]], object] | None = None
    allocate: Callable[[Shape, bool], tuple[Any, View]] | None = None
    finish: Callable[[Any], Any] | None = None


class Adapter:
    """Arrays of one library, with one dtype, on one device. The defaults suit host memory."""

    library: str  # its name, for messages
    device_type = "cpu"
    device: Any = "cpu"  # equal for arrays that one kernel can use together
    quantization: Quantization | None = None
    is_lazy = False  # its arrays have no memory yet, so every job is recorded
    is_opaque = False  # their memory is out of our reach, so the library itself writes each job
    has_strides = True  # otherwise its arrays have no order in memory to choose
    usual_float: np.dtype[Any] = np.dtype(np.float32)  # what the library makes of `[]`

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype  # of the views: the elements' own, or an integer as wide

    @property
    def element(self) -> np.dtype[Any] | str:
        """The dtype, or its name if NumPy does not have it."""
        return self.dtype

    @property
    def own_dtype(self) -> Any:
        """The dtype, or the library's own if NumPy does not have it."""
        return self.dtype

    def describe(self) -> str:
        return (
            f"{self.element} with {self.quantization}" if self.quantization else f"{self.element}"
        )

    def holds_same_elements(self, other: Adapter) -> bool:
        return self is other or (
            self.element == other.element and self.quantization == other.quantization
        )

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        """The same library with another dtype or device. An `inferred` dtype may be narrowed."""
        raise NotImplementedError

    def quantized(self, dtype: Any, device: Any, quantization: Quantization) -> Adapter:
        """The library's own quantized arrays if `dtype` names those, and else a plain variant."""
        return self.variant(dtype, device)

    def view(self, array: Any) -> View:
        """Nobody else can set its shape or dtype. Its memory can still move: see `anchor`."""
        return native.private_view(np.asarray(array), self.dtype)

    def anchor(self, view: DeviceArray) -> Any:
        """What native.check_in_place needs to tell that the memory of `view` is still there."""
        return None

    def opener(self, sample: Any) -> Opener | None:
        """For objects of the type of `sample`, which `adapt` has given this adapter."""
        return None

    def watches(self, array: Any) -> list[Any]:
        """How native.Bound tells that the view of `array` still holds."""
        if isinstance(self.view(array), np.ndarray):
            return [np.asarray(array)]
        return [lambda: (self.view(array)[:3], getattr(array, "dtype", None))]

    def doubts(self, array: Any, is_written: bool) -> list[Doubt]:
        """What may change after `bind`, so that a kernel must make all its checks again."""
        return []

    def strides(self, array: Any) -> Shape:
        """In any unit, for an array that has no view."""
        return ()

    def check_readable(self, array: Any) -> None:
        """Raises if NumPy's own reading of `array` would be wrong, or would drop a gradient."""

    def check_writable(self, array: Any) -> None:
        pass

    def mark_written(self, array: Any) -> None:
        pass

    def marker(self, array: Any) -> Callable[[], object] | None:
        """`mark_written` for one array, as cheaply as it can be had; None if it does nothing."""
        return None

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        """A handle for `finish`, and the memory to write. Only the host offers `zeroed`."""
        array = (native.zeros if zeroed else native.empty)(shape, self.dtype)
        return array, array

    def finish(self, handle: Any) -> Any:
        return handle

    def permuted(self, array: Any, axes: Shape) -> Any:
        """A new array that nothing else holds, with its axes in another order."""
        return array.transpose(axes)

    def needs_gradient(self, array: Any) -> bool:
        return False

    def has_tangent(self, array: Any) -> bool:
        """Of forward-mode differentiation, under which every array is opaque."""
        return False

    def record(self, job: Job, out: Target | None) -> Any:
        """Takes the place of `execute` for arrays that are lazy or opaque, or need a gradient."""
        raise NotImplementedError

    def cast(self, value: Any) -> NDArray[Any]:
        """Host values as they are stored."""
        return cast(value, self.dtype)

    def values(self, stored: NDArray[Any]) -> NDArray[Any]:
        """What stored elements on the host mean, in a dtype that NumPy has."""
        return dequantize(stored, self.quantization) if self.quantization else stored

    def inferred_from(self, value: Any) -> Adapter:
        """For a new array whose dtype was not asked for, but is that of `value`."""
        return self

    def zero(self) -> NDArray[Any]:
        return self.cast(0) if self.quantization else np.zeros((), self.dtype)

    def one(self) -> NDArray[Any]:
        return self.cast(1) if self.dtype.kind in "biuf" else np.ones((), self.dtype)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        """The real values on the host. This waits for a device, and computes a lazy array."""
        return np.asarray(self.view(array))

    def astype(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    @making_room
    def flatten(self, array: Any) -> Any:
        return array.reshape(-1)

    def part(self, array: Any, start: int, end: int) -> Any:
        """Along the first axis."""
        return array[start:end]

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        """The table for items of one type, if there is a quick way and they all match."""
        return None

    def queue(self) -> Any:
        """For CUDA, (device index, current stream); for SYCL, the queue."""
        raise NotImplementedError

    def as_current(self) -> AbstractContextManager[Any]:
        """Within it, the library's own operations can use the arrays of this device."""
        return nullcontext()

    def making_tables(self) -> AbstractContextManager[Any]:
        """As `as_current`, but it raises while a graph is being captured, whose replay would go on
        using a stale table."""
        return self.as_current()

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        """A contiguous copy on the device, ordered on the queue, that does not block the host.
        Its owner is an array of the library."""
        raise NotImplementedError
