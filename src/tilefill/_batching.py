"""pad_batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _rules as rules
from . import _tilefill_native as native
from ._arguments import flag, integer, integers, unwrapped
from ._arrays.base import Adapter
from ._arrays.items import each_item, read_items
from ._arrays.lookup import adapt_target
from ._arrays.numpy import NumpyAdapter
from ._arrays.quantized import QuantizedAdapter
from ._arrays.values import operand
from ._dispatch import check_out_shape
from ._errors import ERRORS, name_operation
from ._layout import check_size
from ._memory import making_room
from ._operands import Batch, View
from ._plan import Shape
from ._routing import assign_recorded
from ._running import check_target, create, write
from ._tracing import never_traced

_FALSE = np.array(False)


@never_traced
def pad_batch(
    items: Iterable[Any],
    value: Any = 0,
    *,
    dtype: Any = None,
    side: str = "right",
    multiple_of: Any = 1,
    shape: Any = None,
    truncate: bool = False,
    return_mask: bool = False,
    out: Any = None,
) -> Any:
    """Stacks arrays or lists of one rank that differ on any axes, padding each with `value`.

    `side` is where the padding goes. `multiple_of` rounds up the items' first axis, or each axis.
    `shape` fixes the item shape, with None for the longest; a longer item raises, or with
    `truncate` keeps its leading part. The mask marks each item's extent on its first axis.

    >>> batch, mask = tilefill.pad_batch([[1, 2, 3], [4]], -1, side="left", return_mask=True)
    >>> batch.tolist(), mask.tolist()
    ([[1, 2, 3], [-1, -1, 4]], [[True, True, True], [False, False, True]])
    """
    try:
        if not isinstance(side, str) or side not in ("left", "right"):
            raise ValueError(f"side must be 'left' or 'right', got {side!r}")
        left = side == "left"
        cuts_right = isinstance(truncate, str) and truncate == "right"  # which is what True does
        truncate = cuts_right or flag(truncate, "truncate")
        return_mask = flag(return_mask, "return_mask")
        fixed, multiple_of = _fixed_sizes(shape), _multiples(multiple_of)
        per_axis = multiple_of if fixed is None else fixed
        rank = len(per_axis) if isinstance(per_axis, tuple) else None
        target, array = (None, None) if out is None else adapt_target(out)
        adapter, table, on_host, recorded = read_items(each_item(items), dtype, target, rank)
        survey = (
            table.survey()
            if len(table) or fixed is None
            else ((0,) * len(fixed), 0, (0,) * len(fixed))
        )
        longest = survey[0]
        item_shape = _item_shape(table, longest, multiple_of, fixed, truncate)
        if return_mask and not item_shape:
            raise ValueError("scalar items have no axis to mask; leave return_mask away")
        batch_shape = (len(table), *item_shape)
        check_size(batch_shape, adapter.dtype.itemsize)
        if target is not None:
            check_target(target, adapter, any_device=on_host)
            check_out_shape(tuple(out.shape), batch_shape)
        home = target or adapter
        constant = operand(value, adapter)
        mask = _mask(table, batch_shape[:2], left, home) if return_mask else None

        if recorded:
            from ._deferred import torch as autograd

            result = autograd.pad_batch(recorded, adapter, constant, batch_shape, left)
        elif target is None or target.defers(array):
            result = create(*_job(table, survey, batch_shape, left, constant, home, on_host))
        else:
            view = target.writable_view(array)
            rule, arguments, _, source, padding = _job(
                table, survey, batch_shape, left, constant, home, on_host
            )
            write(rule, arguments, target, view, source, padding)
            target.mark_written(array)
            result = out
        if target is not None and result is not out:
            result = assign_recorded(target, out, result)
        return (result, mask) if return_mask else result
    except ERRORS as error:
        name_operation(error, "pad_batch")
        raise


def _fixed_sizes(shape: Any) -> tuple[int | None, ...] | None:
    if shape is None:
        return None
    shape = unwrapped(shape, "sizes")
    sizes = shape if isinstance(shape, (tuple, list)) else (shape,)
    return tuple(None if size is None else integer(size, "sizes") for size in sizes)


def _multiples(multiple_of: Any) -> int | Shape:
    """One for the first axis, or one for each."""
    multiples = unwrapped(multiple_of, "multiples")
    return (integers if isinstance(multiples, (tuple, list)) else integer)(multiples, "multiples")


def _item_shape(
    table: native.Items,
    longest: Shape,
    multiple_of: int | Shape,
    fixed: tuple[int | None, ...] | None,
    truncate: bool,
) -> Shape:
    if fixed is None and multiple_of == 1:
        return longest
    rank = len(longest)
    multiples = multiple_of if isinstance(multiple_of, tuple) else (multiple_of, *[1] * rank)[:rank]
    shape = rules.batch_item_shape(longest, multiples, (None,) * rank if fixed is None else fixed)
    if not truncate and any(length > size for length, size in zip(longest, shape, strict=True)):
        lengths = table.table()[:, 1 : 1 + rank].tolist()
        index = next(
            i
            for i, row in enumerate(lengths)
            if any(n > size for n, size in zip(row, shape, strict=True))
        )
        raise ValueError(
            f"item {index} has shape {tuple(lengths[index])}, which does not fit {shape}; pass a "
            "larger shape or truncate=True"
        )
    return shape


def _job(
    table: native.Items,
    survey: tuple[Shape, int, Shape],
    shape: Shape,
    left: bool,
    constant: View,
    home: Adapter,
    on_host: bool,
) -> tuple[Any, tuple[Any, ...], Adapter, Any, Any]:
    """The arguments of create() that write the batch where `home` lives."""
    longest, alike_from, strides = survey
    batch = Batch(table, (shape[0], *longest), (0, *strides), table.dtype)
    arguments = (shape, alike_from, left)
    if home.device_type == "cpu" or not on_host:
        return rules.pad_batch, arguments, home, batch, constant
    # Host items for a device: one pass on the host and one transfer beat a transfer for each item.
    if not isinstance(constant, np.ndarray):
        raise ValueError(
            "the items are on the host but the value is on a device; pass a Python number"
        )
    host = NumpyAdapter(table.dtype)
    staged = create(rules.pad_batch, arguments, host, batch, constant, backend="cpu")
    return rules.expand, (shape,), home, staged, None


@making_room
def _mask(table: native.Items, shape: Shape, left: bool, home: Adapter) -> Any:
    """The mask is itself a padded batch, of runs of True."""
    lengths = np.minimum(table.table()[:, 1], shape[1])
    runs = native.Items.from_slices(np.ones(shape[1], bool), lengths, False)
    stored = home.stored if isinstance(home, QuantizedAdapter) else home
    return create(*_job(runs, runs.survey(), shape, left, _FALSE, stored.variant(bool), True))
