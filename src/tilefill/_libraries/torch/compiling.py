"""Puts a call into torch.compile's graph, whole.

The compiler would replace NumPy with its own imitation, which casts by other rules. So it is not
let into our functions. It runs them on fake tensors, as torch.export does, and records their steps.
"""

import enum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ..._errors import ERRORS
from ..._plan.layout import MAX_AXES
from ..base import numpy_dtype
from . import traceable_functions
from .versions import is_exporting, is_making_graph


class _Unknown:
    """An argument that a graph cannot hold. Older compilers cannot apply `is` to a symbol."""


_UNKNOWN = _Unknown()
_VALUES = "fill_value", "value", "constant_values", "scale", "mean", "std", "at"  # not sizes


def in_graph(name: str, given: dict[str, Any]) -> Any:
    """None unless the result is a tensor, and a graph can hold every argument."""
    if given.get("like") is Tensor:  # a graph can hold no class
        given = {**given, "like": torch.empty(0, device="cpu")}
    if not _gives_tensor(given):
        return None
    options = {key: _for_graph(value, key in _VALUES) for key, value in given.items()}
    is_known = not any([isinstance(value, _Unknown) for value in options.values()])  # noqa: C419
    return _call(name, options) if is_known else None


def _gives_tensor(given: dict[str, Any]) -> bool:
    out, items = given.get("out"), given.get("items")
    for home in (out, given.get("like")):
        if home is not None and not isinstance(home, Tensor):
            return False
    if isinstance(items, (list, tuple)):
        return len(items) > 0 and isinstance(items[0], Tensor)
    for key in ("x", "items", "like", "out"):
        if given.get(key) is not None:
            return isinstance(given[key], Tensor)
    dtype, device = given.get("dtype"), given.get("device")
    return isinstance(dtype, torch.dtype) or isinstance(device, torch.device)


def _for_graph(value: Any, is_value: bool, depth: int = 0) -> Any:
    if value is None or isinstance(value, Tensor) or type(value) in (int, float, bool, str):
        return value
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value, (int, str)) else _UNKNOWN
    if type(value) is np.ndarray:  # the compiler holds these, and NumPy's scalars, as tensors
        tensor = torch.as_tensor(value)
        if is_exporting():  # which would save a fake tensor in its place
            return _constant(tensor)
        is_size = not is_value and tensor.ndim == 0 and tensor.dtype is torch.int64
        return guard_scalar(tensor.item()) if is_size else tensor
    if isinstance(value, (int, float, complex, torch.dtype, torch.device)):
        return value
    if isinstance(value, (type, np.dtype)):
        return _dtype_name(value) or _UNKNOWN
    if depth > MAX_AXES or not isinstance(value, (tuple, list, range, dict)):
        return _UNKNOWN
    entries = []
    for entry in value.values() if isinstance(value, dict) else value:
        entries.append(_for_graph(entry, is_value, depth + 1))
        if isinstance(entries[-1], _Unknown):
            return _UNKNOWN
    return dict(zip(value, entries, strict=True)) if isinstance(value, dict) else tuple(entries)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _dtype_name(dtype: Any) -> str | None:
    """None if the name would mean something else, as that of a record does."""
    own = numpy_dtype(dtype)
    return own.name if own.isbuiltin and own.kind != "O" else None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _constant(tensor: Tensor) -> Any:
    return tensor.tolist()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call(name: str, options: dict[str, Any]) -> Any:
    try:
        return traceable_functions[name](**options)
    except ERRORS as error:
        if not is_making_graph():
            raise
        # This exception breaks the graph. The call then runs, or raises, as it does elsewhere.
        raise NotImplementedError(f"{name}: {error}") from error
