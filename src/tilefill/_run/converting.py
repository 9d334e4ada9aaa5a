"""What a job with a conversion needs before its launch: the check that every element fits, and
for a registered kernel a source that is already converted."""

from typing import Any, cast

import numpy as np

from .._backends import Launch
from .._errors import ERRORS, at_item
from .._plan import rules
from .._plan.lowering import strides_of
from .._values.batch import Batch, table_of, table_of_rows
from .._values.conversion import NATIVE_TYPES, Conversion
from .._values.views import View
from .adapter import Adapter
from .calls import built_in_for


def checking(launch: Launch) -> Launch:
    """`launch`, after the casting rule has passed the whole source, even what is cropped away."""

    def checked(out: Any, source: Any, constant: Any, counts: Any, conversion: Any) -> None:
        check = _check_on_host if isinstance(out, np.ndarray) else _check_from_device
        if 0 not in source.shape:
            check(source, conversion)
        launch(out, source, constant, counts, conversion)

    return checked


def _check_on_host(source: Any, conversion: Conversion) -> None:
    if types := conversion.native_types:
        items = source.items if isinstance(source, Batch) else table_of((source,))
        if items.surely_fit(*map(NATIVE_TYPES.index, types)):
            return
    # NumPy's conversion raises by itself. All that it writes goes to one element.
    one = np.zeros(1, conversion.result.dtype)
    nowhere = np.broadcast_to(one, source.shape)
    nowhere.flags.writeable = True
    _write_whole(nowhere, source, conversion, in_numpy=bool(types))


def _check_from_device(source: Any, conversion: Conversion) -> None:
    own = cast(Adapter, conversion.source)
    handle, view = own.allocate(source.shape)
    _write_whole(view, source, None, own.device_type)
    values = own.to_numpy(own.finish(handle))
    try:
        conversion.result.cast(values)
    except ERRORS:
        for i, item in enumerate(values if isinstance(source, Batch) else ()):
            at_item(i, conversion.result.cast, item)
        raise


def converted_source(source: Any, conversion: Conversion) -> View | Batch:
    result = cast(Adapter, conversion.result)
    _, view = result.allocate(source.shape)
    if 0 not in source.shape:
        _write_whole(view, source, conversion, result.device_type)
    if not isinstance(source, Batch):
        return view
    return Batch.of(table_of_rows(view, source.items.lengths()).placed(source.items.starts()))


def _write_whole(
    out: View,
    source: Any,
    conversion: Conversion | None,
    device: str = "cpu",
    *,
    in_numpy: bool = False,
) -> None:
    """Every element of the source. A batch's items each start their slot."""
    if isinstance(source, Batch):
        source = source.placed(np.zeros_like(source.items.starts()))
        plan = rules.pad_batch(source.shape, source.shape, source.ragged_axes)
        zero = np.zeros((), out.dtype)
    else:
        plan, zero = rules.copy(source.shape), None
    strides = strides_of(plan, out.dtype.itemsize, out.strides, source, zero)
    kernel = built_in_for(device, in_numpy or out.dtype.hasobject or source.dtype.hasobject)
    kernel.prepare(plan, strides, conversion)(out, source, zero, None, conversion)
