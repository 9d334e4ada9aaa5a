"""What differs between versions of PyTorch. docs/libraries.md lists what a user can notice.

A build from source has the number of a release before it has all of its features. So wherever a
feature can be looked for, it is. This module itself must import beside any version.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

VERSION = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))


def require(version: tuple[int, int], feature: str) -> None:
    if version > VERSION:
        wanted = f"PyTorch {version[0]}.{version[1]} or later"
        raise TypeError(f"{feature} needs {wanted}, and this is {torch.__version__}; upgrade")


def check_tensors() -> None:
    require((2, 4), "a tensor")


# From 2.10. Without it, native code asks each tensor where it lies, which takes longer.
DLPACK_TABLE = getattr(Tensor, "__dlpack_c_exchange_api__", None)
# From 2.8.
CUDA_GRAPH_UNSAFE = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()
PADS_EMPTY_AXES = INDEXES_EVERY_DTYPE = VERSION >= (2, 10)


def version_incrementer() -> Callable[[tuple[Tensor]], None]:
    """A function of a tuple of one tensor. Before 2.5, PyTorch's own takes the tensor itself."""
    increment: Any = torch._C._increment_version
    try:
        increment(())
    except RuntimeError:
        return lambda tensors: increment(tensors[0])
    return increment  # type: ignore[no-any-return]


def default_device() -> torch.device:
    # Before 2.8, PyTorch's own answer overlooks `with torch.device(...)`.
    return torch.get_default_device() if VERSION >= (2, 8) else torch.empty(0).device


def has_proxy_mode() -> bool:
    """Whether make_fx is tracing. Its own `get_proxy_mode` is only there from 2.5."""
    key = torch._C._TorchDispatchModeKey.PROXY
    return torch.utils._python_dispatch._detect_infra_mode(key) is not None  # type: ignore[no-untyped-call]


def is_making_graph() -> bool:
    """Whether torch.compile or torch.export is running this code on fake tensors. Up to 2.12,
    `is_compiling` says so only for the latter."""
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def is_exporting() -> bool:
    if VERSION > (2, 12):  # up to 2.11, the compiler takes it to be true in all that it traces
        return torch.compiler.is_exporting()
    if hasattr(torch.compiler, "_is_exporting_flag"):
        return torch.compiler._is_exporting_flag
    return torch.compiler._is_compiling_flag  # before 2.7, when only torch.export set it


def may_be_misjudged(symbol: Any) -> bool:
    """Before 2.10, PyTorch takes the remainder of a negative symbol to be negative too."""
    if VERSION >= (2, 10) or not isinstance(symbol, (torch.SymInt, torch.SymBool)):
        return False
    from torch.utils._sympy.functions import PythonMod

    return bool(symbol.node.expr.has(PythonMod))


def register_vmap(operator: Any, rule: Callable[..., Any]) -> None:
    if hasattr(torch.library, "register_vmap"):  # before 2.5, vmap calls it for each sample
        torch.library.register_vmap(operator, rule)


def with_padding_side(own: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """PyTorch's `pad_sequence`, which before 2.5 pads only on the right."""

    def pad_sequence(items: Any, batch_first: bool, value: float, side: str) -> Tensor:
        if side == "right":
            return own(items, batch_first, value)
        if side != "left":
            raise RuntimeError(f"Expected padding_side to be one of left or right, but got {side}.")
        rows = [*items]
        moved = torch.full_like(own(rows, batch_first, value), float(value))
        slots = moved if batch_first else moved.transpose(0, 1)
        for i, row in enumerate(rows):
            slots[i, slots.shape[1] - len(row) :].copy_(row)
        return moved

    return own if "padding_side" in inspect.signature(own).parameters else pad_sequence
