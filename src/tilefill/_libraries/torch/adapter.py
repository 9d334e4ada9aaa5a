import contextlib
import functools
import math
import reprlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from ... import _tilefill_native as native
from ..._plan import Shape, rules
from ..._run.adapter import Adapter
from ..._run.job import Job, Target
from ..._run.lending import lender
from ..._values.casting import bfloat16_bits, cast
from ..._values.quantization import Quantization, quantize
from ..._values.ranges import check_narrow_floats, report_overflow
from ..._values.views import DeviceArray, View
from ..base import numpy_dtype, refuse_capture
from . import making_room_for_tensors, versions

versions.check_tensors()

# Smaller results gain nothing from the buffer cache, so they keep torch's resizable storage.
CACHED_BYTES = 256 << 10
# PyTorch has no public way to make a storage resizable if another allocator's memory is behind it.
must_be_resizable = ContextVar("tilefill_must_be_resizable", default=False)
_NUMPY_NAMES = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# By name, since PyTorch has deprecated these dtypes.
_QUANTIZED_STORAGE = {
    "torch.qint8": torch.int8,
    "torch.quint8": torch.uint8,
    "torch.qint32": torch.int32,
}
CPU = torch.device("cpu")
# A build for ROCm calls its devices "cuda" too. Its tensors are opaque, as on any other device.
BACKED_DEVICES = ("cpu",) if torch.version.hip else ("cpu", "cuda")
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# Each of these shows in a small call's time, so they are looked up once.
_is_tracing, _dispatch_modes = torch._C._is_tracing, torch._C._len_torch_dispatch_stack
_has_transforms = torch._C._are_functorch_transforms_active
_forward_mode_level = functools.partial(getattr, forward_ad, "_current_level")
increment_version = versions.version_incrementer()
has_function_mode = functools.partial(
    torch.overrides.has_torch_function, (torch.empty(0, device=CPU),)
)
cached_quantization = functools.lru_cache(256)(Quantization)
# While each of these gives its answer, native code need not call `is_watched`.
QUIET_ANSWERS = (
    (_has_transforms, False),
    (_forward_mode_level, -1),
    (_is_tracing, False),
    (_dispatch_modes, 0),
    (has_function_mode, False),
)


class TorchAdapter(Adapter):
    library = "PyTorch"

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.torch_dtype, self.torch_device = dtype, device
        self.device_type = device.type
        self.device = "cpu" if device.type == "cpu" else str(device)
        if device.type == "cuda" and torch.version.hip:
            self.device_type, self.device = "rocm", f"{device} (ROCm)"
        self._name = str(dtype).removeprefix("torch.")
        if self._name.startswith("q"):
            raise TypeError(f"{dtype} needs a scale and a zero point; pass quantization=")
        self._is_in_numpy = self._name in _NUMPY_NAMES
        self.dtype = np.dtype(self._name if self._is_in_numpy else f"u{dtype.itemsize}")

    @property
    def element(self) -> np.dtype[Any] | str:
        return self.dtype if self._is_in_numpy else self._name

    @property
    def own_dtype(self) -> Any:
        return self.dtype if self._is_in_numpy else self.torch_dtype

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        dtype = self.torch_dtype if dtype is None else torch_dtype(dtype)
        return adapter_on(dtype, self._on(device))

    def quantized(self, dtype: Any, device: Any, quantization: Quantization) -> Adapter:
        if str(dtype := torch_dtype(dtype)) in _QUANTIZED_STORAGE:
            return QuantizedTorchAdapter(dtype, self._on(device), quantization)
        return adapter_on(dtype, self._on(device))

    def _on(self, device: Any) -> torch.device:
        return self.torch_device if device is None else torch_device(device)

    def view(self, tensor: torch.Tensor) -> View:
        try:
            if self.device_type == "cpu":
                return native.view_of_tensor(tensor)
            shape, itemsize = tuple(tensor.shape), self.dtype.itemsize
            strides = tuple([stride * itemsize for stride in tensor.stride()])
            view = DeviceArray(tensor.data_ptr(), shape, strides, self.dtype, self, tensor)
            native.check_in_place(view)
            return view
        except (RuntimeError, BufferError) as error:
            raise _out_of_reach(error) from None

    def storage(self, tensor: torch.Tensor) -> Any:
        return tensor.untyped_storage()

    def check_readable(self, tensor: torch.Tensor) -> None:
        self.view(tensor)  # PyTorch itself would read past the end of a storage that has shrunk

    def check_writable(self, tensor: torch.Tensor) -> None:
        if tensor.is_neg() or tensor.is_conj():
            raise ValueError("out is a lazily conjugated or negated view; pass a plain tensor")
        if tensor.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(
                "out is an inference tensor; write it inside torch.inference_mode(), or clone it"
            )

    def mark_written(self, tensor: torch.Tensor) -> None:
        increment_version((tensor,))

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        on_host, own_lender = self.device_type == "cpu", lender.get()
        least = native.LEAST_LENT if own_lender else CACHED_BYTES
        is_large = on_host and math.prod(shape) * self.dtype.itemsize >= least
        if is_large and not must_be_resizable.get():
            array = (native.zeros if zeroed else native.empty)(shape, self.dtype)
            return self.from_numpy(array), array
        new = torch.zeros if zeroed else torch.empty
        # By name, the size is parsed in half the time.
        tensor = new(size=shape, dtype=self.torch_dtype, device=self.torch_device)
        if on_host and own_lender:
            own_lender.adopt(tensor.untyped_storage())
        try:
            return tensor, native.view_of_tensor(tensor, True) if on_host else self.view(tensor)
        except (RuntimeError, BufferError) as error:
            raise _out_of_reach(error) from None

    def permuted(self, tensor: torch.Tensor, axes: Shape) -> torch.Tensor:
        return tensor.permute(axes).detach()  # autograd would not let a view be changed in place

    def values(self, stored: NDArray[Any]) -> NDArray[Any]:
        if self._is_in_numpy:
            return super().values(stored)
        return self.to_numpy(self.from_numpy(np.array(stored, order="C")))

    def from_numpy(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self._is_in_numpy else tensor.view(self.torch_dtype)

    def cast(self, value: Any) -> NDArray[Any]:
        if self._is_in_numpy:
            return cast(value, self.dtype)
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.name == self._name:
            return np.asarray(value).view(self.dtype)
        known = _converted_number(self, value, repr(value)) if type(value) in (int, float) else None
        return self.convert(value) if known is None else known

    @making_room_for_tensors
    def convert(self, value: Any) -> NDArray[Any]:
        if self.torch_dtype is torch.bfloat16:
            return bfloat16_bits(value)
        wide = cast(value, np.dtype(complex if self.torch_dtype.is_complex else float))
        try:
            limits = torch.finfo(self.torch_dtype)
            self._narrowed(1.0)
        except (RuntimeError, TypeError):
            raise TypeError(
                f"PyTorch cannot convert numbers to {self._name}; pass a tensor of that dtype"
            ) from None
        if self.dtype.itemsize == 1:
            try:
                check_narrow_floats(wide, self._rounded, limits.min, limits.max)
            except OverflowError as error:
                problem = f"cannot store {reprlib.repr(value)} as {self._name} ({error})"
                raise OverflowError(f"{problem}; use a wider dtype") from None
        narrowed = self._narrowed(wide)
        if self.torch_dtype.is_complex and np.any(narrowed.isinf().numpy() & np.isfinite(wide)):
            report_overflow()
        return native.view_of_tensor(narrowed)

    def _narrowed(self, wide: Any) -> torch.Tensor:
        return torch.from_numpy(np.array(wide, order="C")).to(self.torch_dtype)

    def _rounded(self, reals: Any) -> NDArray[np.float64]:
        return self._narrowed(reals).double().numpy()

    @making_room_for_tensors
    def to_numpy(self, tensor: torch.Tensor) -> NDArray[Any]:
        view = self.view(tensor)  # which checks its storage
        if self._is_in_numpy and isinstance(view, np.ndarray):
            return view
        tensor = tensor.detach().cpu()
        if not self._is_in_numpy:
            tensor = tensor.to(torch.complex64 if self.torch_dtype.is_complex else torch.float32)
        return native.view_of_tensor(tensor)

    def extremes(self, tensor: torch.Tensor) -> NDArray[Any]:
        if self.dtype.kind != "u" or not self._is_in_numpy:
            return self.to_numpy(torch.stack(tensor.aminmax()))
        # PyTorch cannot compare wide unsigned integers. As signed ones, those in the upper half
        # are negative, which one flipped bit mends.
        signed = np.dtype(f"i{self.dtype.itemsize}")
        top = int(np.iinfo(signed).min)
        ends = torch.stack((tensor.view(_named(signed)) ^ top).aminmax()) ^ top
        return self.to_numpy(ends.view(self.torch_dtype))

    def astype(self, tensor: torch.Tensor, dtype: str) -> torch.Tensor:
        self.check_readable(tensor)
        return tensor.to(torch_dtype(dtype))

    @making_room_for_tensors
    def flatten(self, tensor: torch.Tensor) -> torch.Tensor:
        if not self.is_opaque:
            self.check_readable(tensor)
        return tensor.reshape(-1)

    def needs_gradient(self, array: Any) -> bool:
        return getattr(array, "requires_grad", False) and torch.is_grad_enabled()

    def brought(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.torch_device)

    def record(self, job: Job, out: Target | None) -> Any:
        from . import autograd, operators  # noqa: F401 (loading a saved program needs them defined)

        return autograd.record(job, out)

    def read_items(self, items: tuple[Any, ...]) -> native.Batch | None:
        return native.Batch.of_tensors(items, self.device_type == "cpu")

    def queue(self) -> tuple[int, int]:
        index = self.torch_device.index
        # The public route builds a Stream object, which costs as much as the launch.
        return index, torch._C._cuda_getCurrentRawStream(index)

    @contextlib.contextmanager
    def making_tables(self) -> Iterator[None]:
        with torch.cuda.device(self.torch_device):
            refuse_capture(torch.cuda.is_current_stream_capturing())
            yield

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        with self.making_tables():
            # torch's pinned allocator does not reuse the staging block until the copy is over.
            staging = torch.empty(host.shape, dtype=_named(host.dtype), device=CPU, pin_memory=True)
            staged = native.view_of_tensor(staging)
            if host.size:  # with our threads, and never with a registered kernel
                native.launch(rules.copy(host.shape), staged, host, None, None, None)
            tensor = staging.to(self.torch_device, non_blocking=True)
        return DeviceArray(tensor.data_ptr(), host.shape, staged.strides, host.dtype, self, tensor)


class QuantizedTorchAdapter(TorchAdapter):
    quantization: Quantization

    def __init__(
        self, dtype: torch.dtype, device: torch.device, quantization: Quantization
    ) -> None:
        if str(dtype) not in _QUANTIZED_STORAGE:
            raise TypeError(f"{dtype} packs several values in a byte; use qint8, quint8 or qint32")
        super().__init__(_QUANTIZED_STORAGE[str(dtype)], device)
        self._quantized_dtype, self.quantization = dtype, quantization

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        if dtype is None or inferred or dtype is self._quantized_dtype:
            return QuantizedTorchAdapter(self._quantized_dtype, self._on(device), self.quantization)
        return super().variant(dtype, device)

    def view(self, tensor: torch.Tensor) -> View:
        view = super().view(tensor)  # first, since `set_` would grow a storage that is too small
        if self.device_type == "cpu":
            return view
        stored = torch.empty(0, dtype=self.torch_dtype, device=self.torch_device)
        storage, offset = tensor.untyped_storage(), tensor.storage_offset()
        return super().view(stored.set_(storage, offset, tensor.shape, tensor.stride()))

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        tensor = torch._empty_affine_quantized(
            shape,
            scale=self.quantization.scale,
            zero_point=self.quantization.zero_point,
            dtype=self._quantized_dtype,
            device=self.torch_device,
        )
        return tensor, self.view(tensor)

    def cast(self, value: Any) -> NDArray[Any]:
        return quantize(value, self.quantization, self.dtype)

    @making_room_for_tensors
    def to_numpy(self, tensor: torch.Tensor) -> NDArray[Any]:
        self.check_readable(tensor)
        return plain_adapter(torch.float32, tensor.device).to_numpy(tensor.dequantize())

    def needs_gradient(self, array: Any) -> bool:
        return False


plain_adapter = functools.cache(TorchAdapter)


def _out_of_reach(error: Exception) -> TypeError:
    return TypeError(
        f"cannot reach this tensor's memory ({str(error).splitlines()[0]}); "
        "pass a dense tensor that is not inside a transform"
    )


def describe_dtype(given: Any) -> tuple[Adapter, bool, bool, bool]:
    """For native code: the adapter that views such tensors on the CPU, and whether they are
    quantized, can have gradients, and are complex."""
    dtype = torch_dtype(given)
    stored = _QUANTIZED_STORAGE.get(str(dtype), dtype)
    has_gradients = stored.is_floating_point or stored.is_complex
    return plain_adapter(stored, CPU), stored is not dtype, has_gradients, stored.is_complex


def adapter_on(dtype: torch.dtype, device: torch.device) -> TorchAdapter:
    """The adapter for new tensors, which is opaque under a tracer or on a foreign device."""
    if device.type in BACKED_DEVICES and not is_watched():
        return plain_adapter(dtype, device)
    from .opaque import OpaqueTorchAdapter

    return OpaqueTorchAdapter(dtype, device)


def is_traced() -> bool:
    """Whether PyTorch is recording its own operations, and so would miss what we write."""
    if _is_tracing():
        return True
    if not (_dispatch_modes() or has_function_mode()):
        return False
    return versions.has_proxy_mode() or type(torch.empty(0, device=CPU)) is not torch.Tensor


def is_watched() -> bool:
    """Whether any tensor may stand for more than its memory: a graph, a batch or a tangent."""
    return _has_transforms() or _forward_mode_level() >= 0 or is_traced()


@functools.lru_cache(maxsize=64)
def _converted_number(adapter: TorchAdapter, value: float, spelling: str) -> NDArray[Any] | None:
    """None if it overflows, which every call must report. `spelling` tells -0.0 from 0.0, which
    are equal as keys."""
    with contextlib.suppress(FloatingPointError), np.errstate(over="raise"):
        return adapter.convert(value)
    return None


def torch_device(device: Any) -> torch.device:
    # get_default_device takes microseconds, and is the CPU unless a function mode is active.
    is_cpu = type(device) is str and device == "cpu"
    if is_cpu or (device is None and not has_function_mode()):
        return CPU
    try:
        resolved = versions.default_device() if device is None else torch.device(device)
        if resolved.type == "cuda" and resolved.index is None:
            return torch.device("cuda", torch.cuda.current_device())
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"cannot use device {device!r} ({error}); choose one that PyTorch has"
        ) from None
    if resolved.type == "cuda" and resolved.index >= torch.cuda.device_count():
        raise ValueError(f"there is no device {resolved}; choose one that PyTorch has")
    return resolved


@functools.cache
def _named(dtype: np.dtype[Any]) -> torch.dtype:
    found = getattr(torch, dtype.name, None) if dtype.isnative else None
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch tensors cannot hold {dtype}; use a NumPy array")
    return found


def torch_dtype(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else _named(numpy_dtype(dtype))


native.open_tensors(torch, sys.modules[__name__], versions.DLPACK_TABLE)
