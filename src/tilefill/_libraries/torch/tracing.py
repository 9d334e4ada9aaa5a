"""Jobs while torch.compile or torch.export traces the call. All of this file is traced too."""

import math
import numbers
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..._plan import Shape
from ..._plan.layout import MAX_AXES, MAX_SIZE, check_size
from ..._run.adapter import Adapter
from ..._run.checks import check_out_shape, check_out_strides
from ..._run.job import Job, Target
from ..numpy import NumpyAdapter
from ..operands import operand
from . import never_traced, operators
from .autograd import counts_of

_WIDE_WHOLE_NUMBERS = {torch.bool: ("bool", bool), torch.uint64: ("uint64", int)}


class TracedAdapter(Adapter):
    library = "PyTorch"
    is_lazy = True

    def __init__(self, dtype: torch.dtype) -> None:
        self.torch_dtype = dtype

    def cast(self, value: Any) -> Any:
        return _wide_tensor(value, self.torch_dtype)

    def record(self, job: Job, out: Target | None) -> Any:
        plan, (x,) = job.plan, job.tracked
        # A plain comparison would tie a graph with dynamic shapes to its answer.
        if statically_known_true(math.prod(plan.shape) * x.element_size() > MAX_SIZE):
            check_size(plan.result_shape, x.element_size())
        arguments = x, job.constant, counts_of(job), *operators.encode(plan)
        if out is None:
            return operators.gather(*arguments)
        _, array = out
        _check_out(array, plan.result_shape, x.dtype)
        return array.copy_(operators.gather(*arguments, array.detach()))


def _check_out(out: Tensor, shape: Shape, dtype: torch.dtype) -> None:
    """The faults that would stop the trace, or that autograd's copy of `out` would hide."""
    check_out_shape(tuple(out.shape), shape)
    if out.dtype != dtype:
        raise TypeError(
            f"out holds {out.dtype} but the result is {dtype}; pass an out that matches"
        )
    if out.is_contiguous():
        return
    # The quick test of overlaps_itself, without sorting strides that may be symbols.
    axes = [(size, stride) for size, stride in zip(shape, out.stride(), strict=True) if size > 1]
    for size, stride in axes:
        reach = sum([(length - 1) * step for length, step in axes if step <= stride])
        if reach >= size * stride:  # this axis does not step over all the finer ones
            return _refuse_overlap(shape, out.stride())


@never_traced
def _refuse_overlap(shape: Shape, strides: Shape) -> None:
    check_out_strides(as_strided(np.empty(1, np.uint8), shape, strides))


def _wide_tensor(value: Any, dtype: torch.dtype) -> Tensor:
    """Wide enough to keep the value exact; the operator then casts it by the usual rule."""
    if isinstance(value, Tensor):
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError("no gradient flows to a pad value; pass value.detach()")
        return value
    if _is_traced_array(value):
        return torch.as_tensor(value)
    convert: Any
    if dtype.is_floating_point or dtype.is_complex:
        wide, convert = ("complex128", complex) if dtype.is_complex else ("float64", float)
    else:
        wide, convert = _WIDE_WHOLE_NUMBERS.get(dtype, ("int64", int))
    converted = _converted(value, convert, wide)
    if converted is None:
        return _cast_between_graphs(value, wide)
    return torch.tensor(converted, dtype=getattr(torch, wide), device="cpu")


def _is_traced_array(value: Any) -> bool:
    """torch.compile holds NumPy's arrays and scalars as tensors."""
    return torch.compiler.is_dynamo_compiling() and type(value) is np.ndarray


def _converted(value: Any, convert: Any, wide: str, depth: int = 0) -> Any:
    """Nested lists of Python numbers, or None where `convert` might not follow the casting rule."""
    if isinstance(value, (tuple, list)) and depth < MAX_AXES:
        entries = []
        for entry in value:
            entries.append(_converted(entry, convert, wide, depth + 1))
            if entries[-1] is None or _shape(entries[-1]) != _shape(entries[0]):
                return None
        return entries
    if isinstance(value, Tensor) or _is_traced_array(value):
        tensor = value if isinstance(value, Tensor) else torch.as_tensor(value)
        loses_part = tensor.requires_grad or (tensor.is_complex() and convert is not complex)
        return None if tensor.ndim or loses_part else convert(value)
    if isinstance(value, (complex, np.complexfloating)):
        return complex(value) if convert is complex else None
    if not isinstance(value, (numbers.Number, str)):
        return None
    number: Any = convert(value) if isinstance(value, str) else value
    if isinstance(number, int):
        number = int(number)  # the compiler cannot compare the members of an IntEnum
    if convert is int:
        lowest = 0 if wide == "uint64" else -(2**63)
        return int(number) if lowest <= number < lowest + 2**64 else None
    return None if isinstance(number, int) and abs(number) >= 2**1023 else convert(number)


def _shape(entries: Any) -> tuple[int, ...]:
    if not isinstance(entries, list):
        return ()
    return (len(entries), *_shape(entries[0])) if entries else (0,)


@never_traced
def _cast_between_graphs(value: Any, wide: str) -> Tensor:
    return torch.from_numpy(np.array(operand(value, NumpyAdapter(np.dtype(wide))), order="C"))
