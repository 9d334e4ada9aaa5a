"""What a job with a conversion needs before its launch: the check that every element fits, and
for a registered kernel a source that is already converted. Neither reads what is cut away."""

from typing import Any, cast

import numpy as np

from .._backends import Launch
from .._errors import ERRORS, at_item
from .._plan import Plan, Shape, rules
from .._plan.lowering import strides_of
from .._plan.maps import Box
from .._tilefill_native import Batch
from .._values.conversion import Conversion, integer_bits
from .._values.views import View, window_of
from .adapter import Adapter
from .calls import built_in_for


def checking(launch: Launch, plan: Plan) -> Launch:
    """`launch`, after the casting rule has passed every element that it will write."""
    slot, boxes = plan.shape[1:], None if plan.is_batch or not plan.crops else plan.boxes()
    extends = plan.extends_items

    def checked(out: Any, source: Any, constant: Any, counts: Any, conversion: Any) -> None:
        if boxes is not None:
            parts = [_part(source, box) for box in boxes]
        else:
            parts = [source.cut(slot, extends) if plan.is_batch and not plan.is_packed else source]
        for part in parts:
            check_elements(part, conversion, on_host=isinstance(out, np.ndarray))
        launch(out, source, constant, counts, conversion)

    return checked


def check_elements(source: View | Batch, conversion: Conversion, *, on_host: bool) -> None:
    if 0 not in source.shape:
        (_check_on_host if on_host else _check_from_device)(source, conversion)


def _part(view: View, box: Box) -> View:
    return window_of(view, tuple([(part.start, part.stop, 1) for part in box]))


def _check_on_host(source: Any, conversion: Conversion) -> None:
    if types := conversion.native_types:
        items = source if isinstance(source, Batch) else Batch.of_views((source,))
        if items.surely_fit(types[0], *integer_bits(types[1])):
            return
    # NumPy's conversion raises by itself. All that it writes goes to one element.
    nowhere = np.broadcast_to(np.zeros((), conversion.result.dtype), source.shape)
    nowhere.flags.writeable = True
    with np.errstate(over="ignore"):  # the launch reports that
        _write_whole(nowhere, source, conversion, in_numpy=bool(types))


def _check_from_device(source: Any, conversion: Conversion) -> None:
    own = cast(Adapter, conversion.source)
    handle, view = own.allocate(source.shape)
    _write_whole(view, source, None, own.device_type)
    array = own.finish(handle)
    # Between plain numbers, whatever lies between two that fit does so too.
    fetch = own.extremes if conversion.native_types else own.to_numpy
    try:
        conversion.result.cast(fetch(array))
    except ERRORS:
        for i, item in enumerate(own.to_numpy(array) if isinstance(source, Batch) else ()):
            at_item(i, conversion.result.cast, item)
        raise


def converted_source(source: Any, plan: Plan, conversion: Conversion) -> View | Batch:
    """A source that gives the result of `plan` with no conversion."""
    result = cast(Adapter, conversion.result)
    if plan.is_packed:
        _, view = result.allocate(plan.shape)
        _write(view, source, plan._replace(joined=0), conversion, result.device_type)
        ends = (lengths := source.lengths()[:, 0]).cumsum()
        return Batch.of_views((view,)).slices(ends - lengths, ends).packed()
    if plan.is_batch:
        source = source.cut(plan.shape[1:], plan.extends_items)
        _, view = result.allocate(source.shape)
        if 0 not in source.shape:
            _write_whole(view, source, conversion, result.device_type)
        return Batch.of_rows(view).shortened(source.lengths()).placed(source.starts())
    _, view = result.allocate(source.shape)
    for box in plan.boxes():
        _write_whole(_part(view, box), _part(source, box), conversion, result.device_type)
    return view


def _write_whole(
    out: View,
    source: Any,
    conversion: Conversion | None,
    device: str = "cpu",
    *,
    in_numpy: bool = False,
) -> None:
    """Every element of the source. A batch's items each start their slot."""
    shape: Shape = source.shape
    if isinstance(source, Batch):
        source = source.placed(np.zeros_like(source.starts()))
        plan = rules.pad_batch(shape, shape, source.ragged_axes)
    else:
        plan = rules.copy(shape)
    _write(out, source, plan, conversion, device, in_numpy=in_numpy)


def _write(
    out: View,
    source: Any,
    plan: Plan,
    conversion: Conversion | None,
    device: str,
    *,
    in_numpy: bool = False,
) -> None:
    """Writes `out` with the device's built-in kernel, whatever is registered."""
    zero = np.zeros((), out.dtype) if plan.is_batch else None
    strides = strides_of(plan, out.dtype.itemsize, out.strides, source, zero)
    kernel = built_in_for(device, in_numpy or out.dtype.hasobject or source.dtype.hasobject)
    kernel.prepare(plan, strides, conversion)(out, source, zero, None, conversion)
