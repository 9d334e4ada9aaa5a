"""Shapes and byte strides, with no array behind them."""

import math
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .maps import Shape

MAX_AXES = 64
MAX_SIZE = 2**63 - 1


class Layout(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...


def check_size(shape: Shape, itemsize: int) -> None:
    if len(shape) > MAX_AXES:
        raise ValueError(f"the result would have {len(shape)} axes; use {MAX_AXES} at most")
    nbytes = itemsize or 1
    for size in shape:
        if type(size) is int and size:  # not a tracer's symbol
            nbytes *= size
    if nbytes > MAX_SIZE:
        raise OverflowError(
            f"a result of shape {shape} with {itemsize}-byte items "
            "is too large to address in 64 bits; use smaller sizes"
        )


def contiguous_strides(shape: Shape, stride: int) -> Shape:
    """C order, given the stride of the last axis."""
    strides = []
    for size in shape[::-1]:
        strides.append(stride)
        stride *= size
    return tuple(strides[::-1])


def in_order(shape: Shape, order: Shape) -> tuple[Shape, Shape]:
    """`shape` with its axes in `order`, and the axes that put them back. Any that `order` leaves
    out, as it does those of a subarray dtype, stay last."""
    order += tuple(range(len(order), len(shape)))
    return tuple([shape[axis] for axis in order]), tuple(map(order.index, range(len(order))))


def ordered_strides(shape: Shape, itemsize: int, order: Shape) -> Shape:
    """The strides of a gapless array whose axes lie in `order`, outermost first."""
    shape, back = in_order(shape, order)
    strides = contiguous_strides(shape, itemsize)
    return tuple([strides[axis] for axis in back])


def memory_order(shape: Shape, strides: Shape) -> Shape:
    """An array's axes, outermost first. A broadcast axis keeps its place, as it lies nowhere."""
    steps = [
        abs(stride) for size, stride in zip(shape, strides, strict=True) if size > 1 and stride
    ]
    placed = [axis for axis, stride in enumerate(strides) if stride]
    if steps == sorted(steps, reverse=True):  # whatever the strides of axes with one element say
        return tuple(range(len(shape)))
    by_stride = iter(sorted(placed, key=lambda axis: (-abs(strides[axis]), shape[axis] == 1)))
    return tuple([next(by_stride) if stride else axis for axis, stride in enumerate(strides)])


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides of a value that is stretched over the trailing axes of `target`."""
    extra = len(shape) - len(target)
    trailing = zip(shape[::-1], target[::-1], strict=False)
    if (
        any(length not in (1, size) for length, size in trailing)
        or math.prod(shape[: max(extra, 0)]) != 1
    ):
        raise ValueError(
            f"a value of shape {shape} does not broadcast over the trailing axes of {target}; "
            "pass a scalar, or a value whose axes are 1 or match"
        )
    own = tuple(stride if length > 1 else 0 for length, stride in zip(shape, strides, strict=True))
    return own[extra:] if extra >= 0 else (0,) * -extra + own


def extent(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """The range of bytes that an array spans, relative to its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), itemsize + sum(r for r in reaches if r > 0)


def overlaps_itself(shape: Shape, strides: Shape, itemsize: int) -> bool:
    spanned = itemsize
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride < spanned:
            break
        spanned += (size - 1) * stride
    else:
        return False
    # Interleaved axes need the exact test. Two elements that collide first differ on some axis, and
    # can be shifted to where one has index 0 on it and on all before. The memory is never read.
    array = as_strided(np.empty(1, f"V{itemsize}"), shape, strides)
    for _ in shape:
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
