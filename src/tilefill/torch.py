"""`shared`, for a loader's workers, and stand-ins for PyTorch's padding functions.

Those have its signatures, values, layout and errors. Each gives tilefill only the calls whose
result is known to be PyTorch's. The others, and any that tilefill refuses, go to PyTorch's own
function. Importing this registers tilefill's operators.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from . import _api
from ._libraries.torch.versions import check_tensors, with_padding_side

try:
    check_tensors()
except TypeError as _too_old:
    raise ImportError(f"tilefill.torch: {_too_old}") from None

from ._libraries.torch import operators as _operators  # noqa: F401
from ._libraries.torch.adapter import BACKED_DEVICES, PLAIN_TYPES, is_watched, must_be_resizable
from ._libraries.torch.loader import shared
from ._libraries.torch.padding import OWN_MODES, conditions_of_own_pad
from ._tilefill_native import types_of

__all__ = ["pad", "pad_sequence", "shared"]
shared.__module__ = __name__  # so that pickles name no private module

# Taken now, since a program may put our functions in their place.
_torch_pad = torch.nn.functional.pad
_torch_pad_sequence = with_padding_side(torch.nn.utils.rnn.pad_sequence)
_REFUSALS = TypeError, ValueError, OverflowError, RuntimeError, MemoryError
# PyTorch has padded fewer elements or items than these before we have read the arguments.
_FEW, _FEW_ON_GPU = 1 << 16, 1 << 24
_FEW_ITEMS, _FEW_ITEMS_ON_GPU = 8, 24
_WIDE = 128  # bytes of one step of a sequence
_MODES = {theirs: ours for ours, theirs in OWN_MODES.items()}
# The dtypes that PyTorch pads in every mode.
_DTYPES = {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.complex64}
_DTYPES |= {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex128}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """As `torch.nn.functional.pad`."""
    # With a gradient, PyTorch's own backward pass is the quicker.
    is_ours = _is_plain(input) and _is_large(input) and not input.requires_grad
    result = _tried(_padded, input, pad, mode, value) if is_ours else None
    return _torch_pad(input, pad, mode, value) if result is None else result


def pad_sequence(
    sequences: Tensor | list[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """As `torch.nn.utils.rnn.pad_sequence`."""
    arguments = sequences, batch_first, padding_value, padding_side
    is_ours = type(sequences) in (list, tuple) and len(sequences) > 0 and _is_plain(sequences[0])
    result = _tried(_batched, *arguments) if is_ours else None
    return _torch_pad_sequence(*arguments) if result is None else result


def _tried(step: Callable[..., Tensor | None], *arguments: Any) -> Tensor | None:
    token = must_be_resizable.set(True)  # as PyTorch's own results are
    try:
        return step(*arguments)
    except _REFUSALS:
        return None
    finally:
        must_be_resizable.reset(token)


def _is_plain(x: Any) -> bool:
    if torch.compiler.is_compiling() or type(x) not in PLAIN_TYPES or is_watched():
        return False
    is_backed = x.is_cpu or x.device.type in BACKED_DEVICES
    return is_backed and not x.is_quantized and not torch.overrides.has_torch_function((x,))


def _is_large(x: Tensor) -> bool:
    return x.numel() >= (_FEW if x.is_cpu else _FEW_ON_GPU)


def _padded(x: Tensor, flat: Any, mode: Any, value: Any) -> Tensor | None:
    shape, count = x.shape, len(flat) // 2
    if not isinstance(flat, (tuple, list)) or set(map(type, flat)) != {int} or len(flat) % 2:
        return None
    # PyTorch crops before it pads, and with nothing to pad keeps the input's strides.
    if min(flat) < 0 or not max(flat) or count > len(shape) or 0 in shape:
        return None
    if mode == "constant":
        is_taken = x.dtype in _DTYPES or x.dtype is torch.bool
    else:
        is_taken = x.dtype in _DTYPES and value in (None, 0)
        is_taken = is_taken and all(conditions_of_own_pad(x, flat, mode))
    if not is_taken or (order := _order(x, mode, count)) is None:
        return None
    widths = [(0, 0)] * (len(shape) - count) + [*zip(flat[-2::-2], flat[::-2], strict=True)]
    options: dict[str, Any] = {} if order == "C" else {"order": order}
    if mode == "constant" and value is not None:
        options["value"] = _stored(value, x.dtype)
    ours: Any = _MODES.get(mode)
    result: Tensor = _api.pad(x, tuple(widths), ours, **options)
    return result


def _order(x: Tensor, mode: str, count: int) -> Literal["C", "K"] | None:
    """The memory order of PyTorch's result, or None if that hangs on its guess at the layout."""
    layout = _CHANNELS_LAST.get(x.ndim)
    if layout is None or mode == "circular" or x.stride(1) > x.stride(-1):
        return "C"
    follows = mode == "constant" or (x.is_cpu and count == x.ndim - 2)
    is_clear = 1 not in x.shape[1:] and x.is_contiguous(memory_format=layout)
    return "K" if follows and is_clear and x.stride(0) >= x[0].numel() else None


def _batched(items: Any, batch_first: bool, value: Any, side: Any) -> Tensor | None:
    if type(batch_first) is not bool or side not in ("left", "right"):
        return None
    first = items[0]
    few = _FEW_ITEMS if first.is_cpu else _FEW_ITEMS_ON_GPU
    is_few = len(items) < few and not _is_large(first)
    # To put time first costs us a second pass, which only short steps make up for.
    is_wide = not batch_first and math.prod(first.shape[1:]) * first.itemsize >= _WIDE
    if is_few or is_wide or not first.ndim or not types_of(tuple(items)).issubset(PLAIN_TYPES):
        return None
    # An empty item has no say in our batch, but it has in PyTorch's.
    if not all(map(Tensor.numel, items)) and len({(x.dtype, x.shape[1:]) for x in items}) > 1:
        return None
    axis = 0 if first.ndim > 1 else None  # the same, but quicker
    batch: Tensor = _api.pad_batch(items, _stored(value, first.dtype), axis=axis, side=side)
    return batch if batch_first else _api.copy(batch.transpose(0, 1))


def _stored(value: Any, dtype: torch.dtype) -> Any:
    """The number that PyTorch makes of a pad value, which it takes as a double."""
    if type(value) not in (int, float, bool):
        raise TypeError("PyTorch must read this value")
    return _rounded(float(value).hex(), dtype)  # as text, -0.0 is not 0.0


@functools.lru_cache(maxsize=64)
def _rounded(value: str, dtype: torch.dtype) -> Any:
    # PyTorch checks the range only when it fills more than one element.
    return torch.full((2,), float.fromhex(value), dtype=dtype, device="cpu")[0].item()
