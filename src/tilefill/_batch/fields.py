"""A field that Collate pads, and its mask."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arguments.converting import Asked
from .._arguments.sizes import flag, host_values
from .._errors import named
from .._libraries.creation import is_beside, model_of
from .._run.adapter import Adapter
from .._run.execute import copy_job, execute
from .._tilefill_native import functions
from .._values.casting import holds_numbers
from .._values.conversion import INTEGER_TYPES, integer_bits, is_float
from .items import read_items
from .padding import (
    LIKE_INTEGERS,
    Layout,
    check_value_suits,
    delivered,
    laid_out,
    layout_of,
    mask_adapter,
    mask_axes,
    mask_of,
    padded,
)
from .readings import AS_THEY_ARE, Reading
from .slots import USUAL, placing_from

# Up to how many bits each holds every whole number.
_EXACT_BITS = {"bool": 1, "bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
_pad_natively = functions["Collate.field"]


class Field:
    def __init__(self, own: Mapping[str, Any], shared: Mapping[str, Any]) -> None:
        """Takes the field's own arguments, and those of all the fields."""
        given = self.arguments = {**shared, **own}  # for `pad_batch`, once "mask" has gone
        self.mask_key = given.pop("mask", None)
        self.returns_mask = flag(given.pop("return_mask", False), "return_mask")
        self.has_mask = self.returns_mask or self.mask_key is not None
        if self.has_mask:
            given["return_mask"] = True
            if self.mask_key is None:
                given.setdefault("mask_dtype", bool)  # as in `pad_batch`
        self._value, self._order = given.get("value", 0), given.get("order", "C")
        self._asked = Asked(*map(given.get, ("dtype", "scale", "mean", "std")))
        self._placing = placing_from(*map(given.get, USUAL._fields, USUAL))
        check_value_suits(self._value, self._placing.mode)
        self._mask_dtype, self._like = given.get("mask_dtype", LIKE_INTEGERS), given.get("like")
        is_cast = self._asked.dtype is not None and not self._asked.computes
        self._shares_dtype = is_cast and "dtype" not in own

    def padded(self, column: Any, own_masks: Any) -> Any:
        """The batch of a column, or the pair of that and its mask. `own_masks` may be None."""
        if own_masks is not None and _are_all_none(own_masks):
            own_masks = None
        made = _pad_natively((column, own_masks, self._shares_dtype), self.arguments)
        return self._padded(column, own_masks) if made is None else made

    def _padded(self, column: Any, own_masks: Any) -> Any:
        """The general route. `own_masks` are those of the samples, or None."""
        like = None if self._like is None else model_of(self._like)
        reading, layout = laid_out(column, self._asked, self._placing, like)
        if self._shares_dtype:
            _check_dtype_suits(reading)
        mask, home = None, reading.result
        if own_masks is not None:
            mask = named(f"key {self.mask_key!r}", self._own_mask, own_masks, layout, home)
        elif self.has_mask:
            mask = mask_of(layout, self._mask_dtype, home)
        batch = delivered(padded(reading, layout, self._value, self._asked, self._order), like)
        return (batch, delivered(mask, like)) if self.has_mask else batch

    def _own_mask(self, column: Any, layout: Layout, home: Adapter) -> Any:
        """The samples' own masks, each placed where its item is."""
        axes, result = mask_axes(layout), mask_adapter(self._mask_dtype, home)
        lengths, starts = (table[:, axes] for table in layout.places())
        shape = tuple([layout.shape[axis] for axis in axes])
        reading = read_items(column, AS_THEY_ARE._replace(rank=len(axes)))
        _check_lengths(reading, lengths)
        largest = tuple(lengths.max(axis=0, initial=0))
        is_usual = shape == largest and lengths.all() and not starts.any()
        placing = USUAL if is_usual else USUAL._replace(shape=shape, at=-starts)
        mask = padded(reading, layout_of(reading, placing), 0, AS_THEY_ARE.asked, "C")
        own = reading.result
        if is_beside(own, result) and own.holds_same_elements(result):
            return mask
        values = host_values(mask)
        if not holds_numbers(values.dtype):
            raise TypeError(f"a mask must hold numbers or bools, got {own.describe()}; convert it")
        stored = result.cast(values)
        if self._mask_dtype is LIKE_INTEGERS and stored is not values and (stored != values).any():
            raise ValueError(
                f"{result.describe()} cannot hold these masks; pass a mask_dtype that can"
            )
        return execute(copy_job(stored, result))


def _are_all_none(column: Any) -> bool:
    return type(column) in (list, tuple) and all(entry is None for entry in column)


def _lengths(items: Reading) -> Any:
    """The shapes of the items, with a row for each."""
    return np.array([x.shape for _, x in items.loose]) if items.loose else items.batch.lengths()


def _check_lengths(masks: Reading, lengths: Any) -> None:
    own = _lengths(masks)
    if own.shape == lengths.shape:
        differs = (own != lengths).any(axis=1) & (own.all(axis=1) | lengths.all(axis=1))
    else:
        differs = np.ones(len(own), bool)
    if differs.any():
        i = differs.argmax()
        raise ValueError(
            f"the mask of sample {i} has shape {tuple(own[i].tolist())}, but the field needs "
            f"{tuple(lengths[i].tolist())}; correct it, or make that key a field of its own"
        )


def _check_dtype_suits(reading: Reading) -> None:
    """A dtype for all the fields was hardly meant for one whose values it changes."""
    result, originals = reading.result, [] if reading.uncast else [reading]
    for item in reading.uncast:
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # as for text
            originals.append(read_items([item], AS_THEY_ARE))
    for original in originals:
        # An empty item does not count: `[]` is a float by chance.
        if _may_change(original, result) and _lengths(original).all(axis=1).any():
            raise TypeError(
                f"the dtype of all the fields, {result.describe()}, would change these "
                f"{original.source.describe()} values; give this field a dtype of its own"
            )


def _may_change(reading: Reading, result: Adapter) -> bool:
    """Floats may be rounded to narrower ones, and an integer that does not fit is refused later."""
    source = reading.source
    if result.quantization is not None:
        return False
    kind = result.dtype.kind if result.element is result.dtype else "f"
    if is_float(source) or source.quantization is not None:
        return kind in "biu"
    if kind in "iu":
        return False
    own, exact_bits = str(source.element), _EXACT_BITS.get(str(result.element))
    if own not in INTEGER_TYPES or exact_bits is None or integer_bits(own)[0] <= exact_bits:
        return False
    if reading.loose or not reading.batch.on_host:
        return True  # the values are out of reach
    return not reading.batch.surely_fit(own, exact_bits, exact_bits > 1)
