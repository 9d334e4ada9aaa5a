"""What an array library answers for: its arrays' memory, new arrays, and recording jobs."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan import Shape
from .._values.elements import Elements
from .._values.memory import making_room
from .._values.quantization import Quantization
from .._values.views import DeviceArray, View

if TYPE_CHECKING:
    from .job import Job, Target


class Memory(Elements):
    """Reaches the memory of arrays that exist."""

    has_strides = True  # otherwise its arrays have no order in memory to choose

    def view(self, array: Any) -> View:
        """Nobody else can set its shape or dtype, but its memory can still move."""
        return native.private_view(np.asarray(array), self.dtype)

    def storage(self, array: Any) -> Any:
        """What could move or free the memory of an array on a device, if anything can."""
        return None

    def strides(self, array: Any) -> Shape:
        """The strides, in any unit, of an array that has no view."""
        return ()

    def check_readable(self, array: Any) -> None:
        """Raises if NumPy's own reading of `array` would be wrong, or would drop a gradient."""

    def check_writable(self, array: Any) -> None:
        pass

    def mark_written(self, array: Any) -> None:
        pass

    def to_numpy(self, array: Any) -> NDArray[Any]:
        """The real values on the host. This waits for a device, and computes a lazy array."""
        return np.asarray(self.view(array))

    def extremes(self, array: Any) -> NDArray[Any]:
        """Like `to_numpy`, but it may leave out all except the least, the greatest and a NaN."""
        return self.to_numpy(array)

    def astype(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    @making_room
    def flatten(self, array: Any) -> Any:
        return array.reshape(-1)

    def part(self, array: Any, start: int, end: int) -> Any:
        """Along the first axis."""
        return array[start:end]

    def read_items(self, items: tuple[Any, ...]) -> native.Batch | None:
        """The table for items of one type, if native code can open them and they all match."""
        return native.Batch.of_arrays(items)


class Maker(Elements):
    """Makes results."""

    usual_float: np.dtype[Any] = np.dtype(np.float32)  # what the library makes of `[]`

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        """The same library with another dtype or device. An `inferred` dtype may be narrowed."""
        raise NotImplementedError

    def quantized(self, dtype: Any, device: Any, quantization: Quantization) -> Adapter:
        """The library's own quantized arrays if `dtype` names those, and else a plain variant."""
        return self.variant(dtype, device)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        """A handle for `finish`, and the memory to write. Only the host offers `zeroed`."""
        array = (native.zeros if zeroed else native.empty)(shape, self.dtype)
        return array, array

    def finish(self, handle: Any) -> Any:
        return handle

    def permuted(self, array: Any, axes: Shape) -> Any:
        """A new array that nothing else holds, with its axes in another order."""
        return array.transpose(axes)


class Recorder:
    """Takes the jobs that cannot just be run."""

    is_lazy = False  # its arrays have no memory yet, so every job is recorded
    is_opaque = False  # their memory is out of our reach, so the library itself writes each job

    def needs_gradient(self, array: Any) -> bool:
        return False

    def has_tangent(self, array: Any) -> bool:
        """A tangent comes with forward-mode differentiation, under which every array is opaque."""
        return False

    def as_plain(self, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """For opaque items of one class: views that are not opaque, if a batch could not tell."""
        return None

    def brought(self, array: Any) -> Any:
        """Such an array of this library, moved to this device by the library's own operation."""
        raise NotImplementedError

    def record(self, job: Job, out: Target | None) -> Any:
        """Takes the place of `execute` for arrays that are lazy or opaque, or need a gradient."""
        raise NotImplementedError


class Adapter(Memory, Maker, Recorder):
    """Arrays of one library, with one dtype, on one device. The defaults suit host memory, and the
    last four methods are for devices alone."""

    library: str  # its name, for messages
    device_type = "cpu"
    device: Any = "cpu"  # equal for arrays that one kernel can use together

    def inferred_from(self, value: Any) -> Adapter:
        """For a new array whose dtype was not asked for, but is that of `value`."""
        return self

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
