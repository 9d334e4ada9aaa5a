"""Python's nested rows, of which a call may keep only a part. They have been through `read`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._plan import Shape
from .._plan.layout import MAX_AXES
from .._plan.maps import Box
from .reading import ROWS
from .views import sliced


def shape_of(rows: Any, dtype: np.dtype[Any]) -> Shape:
    """The shape that the first entries suggest. If `dtype` has fields, a tuple is one element."""
    shape: Shape = ()
    while _is_row(rows, dtype) and len(shape) <= MAX_AXES:
        shape, rows = (*shape, len(rows)), rows[0] if len(rows) else None
    return shape + (rows.shape if isinstance(rows, np.ndarray) else ())


def cast_parts(
    rows: Any, boxes: Iterable[Box], cast: Callable[[Any], NDArray[Any]], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """The rows as an array, with zeros outside `boxes`. What lies there need not fit `dtype`."""
    stored = np.zeros(shape_of(rows, dtype), dtype)
    for box in boxes:
        if (place := sliced(stored, box)).size:
            part = cast(_part(rows, box, stored.shape, dtype))
            if part.shape != place.shape:
                raise _uneven()
            place[...] = part
    return stored


def _is_row(x: Any, dtype: np.dtype[Any]) -> bool:
    return isinstance(x, ROWS) and not (dtype.names is not None and isinstance(x, tuple))


def _part(rows: Any, box: Box, shape: Shape, dtype: np.dtype[Any]) -> Any:
    if not box:
        return rows
    if isinstance(rows, np.ndarray) and rows.shape == shape:
        return rows[box]
    if not _is_row(rows, dtype) or len(rows) != shape[0]:
        raise _uneven()
    kept = list(rows[box[0]])
    return [_part(row, box[1:], shape[1:], dtype) for row in kept] if box[1:] else kept


def _uneven() -> ValueError:
    return ValueError("its rows differ in length or depth; pad each row first")
