"""Which adapter a tensor gets."""

from typing import Any

import torch

from ..._run.adapter import Adapter
from . import making_room_for_tensors, versions
from .adapter import (
    BACKED_DEVICES,
    PLAIN_TYPES,
    QuantizedTorchAdapter,
    cached_quantization,
    is_traced,
    is_watched,
    plain_adapter,
    torch_device,
)


def default_adapter(device: Any) -> Adapter:
    """Only a model: its `variant` finds out whether new tensors are opaque."""
    return plain_adapter(torch.float32, torch_device(device))


def symbol_type(value: Any) -> type | None:
    if isinstance(value, torch.Tensor):  # which is what torch.jit.trace makes of a size
        is_size = torch.jit.is_tracing() and not value.ndim and value.dtype is torch.int64  # type: ignore[attr-defined, no-untyped-call]
        return int if is_size else None
    if versions.may_be_misjudged(value):
        versions.require((2, 10), "the remainder of a dynamic size that may be negative")
    return {torch.SymInt: int, torch.SymFloat: float}.get(type(value))


@making_room_for_tensors
def _resolved(tensor: torch.Tensor) -> torch.Tensor:
    plain_adapter(tensor.dtype, tensor.device).check_readable(tensor)
    return tensor.resolve_conj().resolve_neg()


def ragged_parts(tensor: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None:
    if tensor.layout is not torch.jagged or not isinstance(tensor.shape[1], torch.SymInt):
        return None  # other nested tensors are read a row at a time
    starts, lengths = tensor.offsets()[:-1], tensor.lengths()
    return tensor.values(), starts, tensor.offsets()[1:] if lengths is None else starts + lengths


def adapt(tensor: torch.Tensor) -> tuple[Adapter, torch.Tensor]:
    if tensor.is_nested:
        raise TypeError("a nested tensor can only be the items of pad_batch or pack; pad it first")
    if tensor.is_quantized:
        return _quantized_adapter(tensor), tensor
    dtype, device = tensor.dtype, tensor.device
    if type(tensor) not in PLAIN_TYPES or device.type not in BACKED_DEVICES or is_watched():
        from .opaque import OpaqueTorchAdapter

        return OpaqueTorchAdapter(dtype, device, tensor), tensor
    # The two lazy signs change a tensor's values without changing its memory.
    if tensor.is_neg() or tensor.is_conj():
        tensor = _resolved(tensor)
    return plain_adapter(dtype, device), tensor


def _quantized_adapter(tensor: torch.Tensor) -> Adapter:
    is_per_tensor = tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric)
    if not is_per_tensor or is_traced():
        kind = "tracing a quantized tensor" if is_per_tensor else "per-channel quantization"
        raise TypeError(f"{kind} is not supported; dequantize the tensor first")
    quantization = cached_quantization(tensor.q_scale(), tensor.q_zero_point())
    return QuantizedTorchAdapter(tensor.dtype, tensor.device, quantization)
