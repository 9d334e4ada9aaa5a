from __future__ import annotations

import functools
import math
import reprlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from .. import _tilefill_native as native
from .._casting import cast
from .._memory import making_room
from .._operands import DeviceArray, View
from .._plan import Shape
from .._quantization import Quantization, quantize
from .._ranges import check_narrow_floats
from .base import Adapter, numpy_dtype

# Smaller results gain nothing from the buffer cache, so they keep torch's resizable storage.
_CACHED_BYTES = 256 << 10
_NUMPY_NAMES = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_QUANTIZED_STORAGE = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
_PLAIN_TENSORS = (torch.empty(0, device="cpu"),)
if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise TypeError(f"tensors need PyTorch 2.11 or later, and this is {torch.__version__}; upgrade")
_reader = native.TensorReader(torch.Tensor)


class TorchAdapter(Adapter):
    library = "PyTorch"

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        if device.type not in ("cpu", "cuda"):
            raise ValueError(
                f"tensors on {device.type} are not supported; move them to the CPU or CUDA"
            )
        self.torch_dtype, self.torch_device = dtype, device
        self.device_type = device.type
        self.device = "cpu" if device.type == "cpu" else str(device)
        self._name = str(dtype).removeprefix("torch.")
        if self._name.startswith("q"):
            raise TypeError(f"{dtype} needs a scale and a zero point; pass quantization=")
        self._is_in_numpy = self._name in _NUMPY_NAMES
        self.dtype = np.dtype(self._name if self._is_in_numpy else f"u{dtype.itemsize}")
        self._may_have_lazy_sign = dtype.is_floating_point or dtype.is_complex

    @property
    def element(self) -> np.dtype[Any] | str:
        return self.dtype if self._is_in_numpy else self._name

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        dtype = self.torch_dtype if dtype is None else dtype
        if device is None:
            return _adapter(_torch_dtype(dtype), self.torch_device)
        return for_creation(dtype, device)

    def view(self, tensor: torch.Tensor) -> View:
        try:
            if self.device_type == "cpu":
                return _reader.view(tensor, self.dtype)
            itemsize = self.dtype.itemsize
            if tensor.numel() and not tensor.untyped_storage().data_ptr():
                raise ValueError("the tensor has no memory behind it; pass a materialised one")
            strides = tuple([stride * itemsize for stride in tensor.stride()])
            return DeviceArray(
                tensor.data_ptr(), tuple(tensor.shape), strides, self.dtype, self, tensor
            )
        except (RuntimeError, BufferError) as error:
            raise TypeError(
                f"cannot reach this tensor's memory ({str(error).splitlines()[0]}); pass a dense "
                "tensor, outside torch.vmap and torch.func"
            ) from None

    def writable_view(self, tensor: torch.Tensor) -> View:
        if tensor.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError(
                "out is an inference tensor; write it inside torch.inference_mode(), or clone it"
            )
        return self.view(tensor)

    def mark_written(self, tensor: torch.Tensor) -> None:
        torch.autograd.graph.increment_version(tensor)

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        if self.device_type == "cpu" and math.prod(shape) * self.dtype.itemsize >= _CACHED_BYTES:
            array = (native.zeros if zeroed else native.empty)(shape, self.dtype)
            return self.from_numpy(array), array
        tensor = (torch.zeros if zeroed else torch.empty)(
            shape, dtype=self.torch_dtype, device=self.torch_device
        )
        return tensor, self.view(tensor)

    def from_numpy(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self._is_in_numpy else tensor.view(self.torch_dtype)

    def cast(self, value: Any) -> NDArray[Any]:
        if self._is_in_numpy:
            return cast(value, self.dtype)
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.name == self._name:
            return np.asarray(value).view(self.dtype)
        if type(value) in (int, float):
            return _converted_number(self, value, repr(value))
        return self.convert(value)

    def convert(self, value: Any) -> NDArray[Any]:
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
                raise OverflowError(
                    f"cannot store {reprlib.repr(value)} as {self._name} ({error}); use a wider "
                    "dtype"
                ) from None
        return _reader.view(self._narrowed(wide), self.dtype)

    def _narrowed(self, wide: Any) -> torch.Tensor:
        return torch.from_numpy(np.array(wide, order="C")).to(self.torch_dtype)

    def _rounded(self, reals: Any) -> NDArray[np.float64]:
        return self._narrowed(reals).double().numpy()

    def to_numpy(self, tensor: torch.Tensor) -> NDArray[Any]:
        tensor = tensor.detach().cpu()
        if not self._is_in_numpy:
            tensor = tensor.to(torch.complex64 if self.torch_dtype.is_complex else torch.float32)
        return _reader.view(tensor, _adapter(tensor.dtype, tensor.device).dtype)

    def defers(self, tensor: torch.Tensor) -> bool:
        return tensor.requires_grad and torch.is_grad_enabled()

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        if forward_ad._current_level >= 0:
            return None
        if self._may_have_lazy_sign:
            if any(map(torch.Tensor.is_neg, items)) or any([item.requires_grad for item in items]):  # noqa: C419
                return None
            if self.torch_dtype.is_complex and any(map(torch.Tensor.is_conj, items)):
                return None
        try:
            return native.Items.from_tensors(_reader, items, self.dtype, self.device_type == "cpu")
        except (RuntimeError, BufferError, ValueError):
            return None  # the slow way finds the item and says what is wrong with it

    def queue(self) -> tuple[int, int]:
        index = self.torch_device.index
        # The public route builds a Stream object, which costs as much as the launch.
        return index, torch._C._cuda_getCurrentRawStream(index)

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        with torch.cuda.device(self.torch_device):
            if torch.cuda.is_current_stream_capturing():
                raise ValueError(
                    "this call uploads a table, which a CUDA graph cannot replay; make it outside "
                    "the capture"
                )
            # torch's pinned allocator does not reuse the staging block until the copy is over.
            staging = torch.empty(host.nbytes, dtype=torch.uint8, device="cpu", pin_memory=True)
            staged = staging.numpy().view(host.dtype).reshape(host.shape)
            staged[...] = host
            tensor = staging.to(self.torch_device, non_blocking=True)
        return DeviceArray(tensor.data_ptr(), host.shape, staged.strides, host.dtype, self, tensor)


class QuantizedTorchAdapter(TorchAdapter):
    quantization: Quantization

    def __init__(
        self, dtype: torch.dtype, device: torch.device, quantization: Quantization
    ) -> None:
        if dtype not in _QUANTIZED_STORAGE:
            raise TypeError(f"{dtype} packs several values in a byte; use qint8, quint8 or qint32")
        super().__init__(_QUANTIZED_STORAGE[dtype], device)
        self._quantized_dtype, self.quantization = dtype, quantization

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        if dtype is None or inferred or dtype is self._quantized_dtype:
            device = _device(self.torch_device if device is None else device)
            return QuantizedTorchAdapter(self._quantized_dtype, device, self.quantization)
        return super().variant(dtype, device)

    def view(self, tensor: torch.Tensor) -> View:
        stored = torch.empty(0, dtype=self.torch_dtype, device=self.torch_device)
        return super().view(
            stored.set_(
                tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
            )
        )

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

    def to_numpy(self, tensor: torch.Tensor) -> NDArray[Any]:
        return super().to_numpy(tensor.dequantize())

    def read_items(self, items: tuple[Any, ...]) -> None:
        return None


_adapter = functools.cache(TorchAdapter)


@functools.lru_cache(maxsize=64)
def _converted_number(adapter: TorchAdapter, value: float, spelling: str) -> NDArray[Any]:
    """`spelling` tells -0.0 from 0.0, which are equal as keys."""
    return adapter.convert(value)


def _device(device: Any) -> torch.device:
    # Another default device is a function mode, and asking for it takes microseconds.
    if device is None and not torch.overrides.has_torch_function(_PLAIN_TENSORS):
        return _PLAIN_TENSORS[0].device
    try:
        resolved = torch.get_default_device() if device is None else torch.device(device)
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


def _torch_dtype(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else _named(numpy_dtype(dtype))


def for_creation(dtype: Any, device: Any, quantization: Quantization | None = None) -> TorchAdapter:
    _refuse_tracers()
    dtype = _torch_dtype(dtype)
    if quantization is not None and dtype in _QUANTIZED_STORAGE:
        return QuantizedTorchAdapter(dtype, _device(device), quantization)
    return _adapter(dtype, _device(device))


def _refuse_tracers() -> None:
    """These record torch's operations only, so a replay would return unwritten memory."""
    if torch._C._is_tracing() or (
        torch._C._len_torch_dispatch_stack()
        and torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
    ):
        raise TypeError(
            "torch.jit.trace and make_fx are not supported; use torch.compile or torch.export"
        )


def _tangent(tensor: torch.Tensor) -> Any:
    return forward_ad.unpack_dual(tensor).tangent  # type: ignore[no-untyped-call]


@making_room
def _resolved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.resolve_conj().resolve_neg()


def adapt(tensor: torch.Tensor) -> tuple[Adapter, torch.Tensor]:
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        raise TypeError(
            f"a {type(tensor).__name__} would lose its meaning; pass x.as_subclass(torch.Tensor)"
        )
    _refuse_tracers()
    if tensor.is_nested:
        raise TypeError("nested tensors are not supported; pass tensor.unbind() to pad_batch")
    if tensor.is_quantized:
        if tensor.qscheme() not in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            raise TypeError(
                "per-channel quantization is not supported; dequantize the tensor first"
            )
        quantization = Quantization(tensor.q_scale(), tensor.q_zero_point())
        return QuantizedTorchAdapter(tensor.dtype, tensor.device, quantization), tensor
    if forward_ad._current_level >= 0 and _tangent(tensor) is not None:
        raise TypeError(
            "forward-mode gradients are not supported; use reverse mode or torch's own functions"
        )
    # These two bits change a tensor's values without changing its memory.
    if tensor.is_neg() or tensor.is_conj():
        tensor = _resolved(tensor)
    return _adapter(tensor.dtype, tensor.device), tensor
