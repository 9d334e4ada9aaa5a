"""Collate."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import ERRORS, add_name, named
from .._libraries.creation import beside, moved
from .._libraries.lookup import adapt, is_library_array
from .._plan import rules
from .._run.adapter import Adapter
from .._values.casting import holds_numbers
from .._values.reading import is_array, is_table
from . import arrow
from .batch import LIKE_INTEGERS, pad_batch, without_padding
from .items import AS_THEY_ARE, cast_to, read_items
from .public import public

# A shared `out` would be overwritten by the next field, and by the next batch.
_ARGUMENTS = [
    name
    for name in inspect.signature(pad_batch).parameters
    if name not in ("items", "return_mask", "out")
]
_NOT_NUMBERS = TypeError, ValueError, OverflowError  # as reading text, None or objects raises
_pad_batch = inspect.unwrap(pad_batch)  # errors name Collate and the key instead


class Collate:
    """A `collate_fn` that pads some keys of a list of dictionaries, or of a dictionary of columns.

    Other keys are stacked if they hold numbers or arrays of one shape, in the library of the first
    field, and are otherwise left as lists. It can be pickled, and so sent to a loader's workers.

    Args:
        fields: For each key to pad, its pad value, or a dictionary of `pad_batch` arguments.
        mask: The key for the first field's mask, in place of any that the samples have. It has that
            field's dtype if that is an integer, and is otherwise bool.
        options: Arguments of `pad_batch` for every field that does not have its own.

    Raises:
        TypeError: An argument is not one of `pad_batch`, or a sample is no dictionary.
        ValueError: A sample lacks a key, or columns differ in length. Errors of `pad_batch` come
            with their key.

    >>> collate = tilefill.Collate({"ids": 0, "labels": -100}, mask="mask")
    >>> samples = [{"ids": [5, 6], "labels": [6], "n": 1}, {"ids": [7], "labels": [], "n": 2}]
    >>> {key: value.tolist() for key, value in collate(samples).items()}
    {'ids': [[5, 6], [7, 0]], 'labels': [[6], [-100]], 'n': [1, 2], 'mask': [[1, 1], [1, 0]]}
    """

    __slots__ = ("_fields", "_mask")

    @public
    def __init__(self, fields: Mapping[Any, Any], *, mask: Any = None, **options: Any) -> None:
        if not isinstance(fields, Mapping):
            kind = type(fields).__name__
            raise TypeError(f"fields is a {kind}; pass a dictionary such as {{'input_ids': 0}}")
        if not fields:
            raise ValueError("fields is empty; name a key to pad, such as {'input_ids': 0}")
        if isinstance(mask, bool) or mask in fields:
            raise ValueError(f"mask={mask!r} must name a key to add, such as 'attention_mask'")
        self._mask = mask
        self._fields = {
            key: {**options, **(given if isinstance(given, Mapping) else {"value": given})}
            for key, given in fields.items()
        }
        for name in itertools.chain(*self._fields.values()):
            if name not in _ARGUMENTS:
                raise TypeError(f"{name!r} is not an option; use {', '.join(_ARGUMENTS)}")

    @public
    def __call__(self, samples: Any) -> dict[Any, Any]:
        batch = _columns(samples, self._fields, self._mask)
        others = [key for key in batch if key not in self._fields]
        masking = self._mask is not None
        for key, arguments in self._fields.items():
            try:
                if masking:
                    arguments = {"return_mask": True, "mask_dtype": LIKE_INTEGERS, **arguments}
                    batch[key], batch[self._mask] = _pad_batch(batch[key], **arguments)
                else:
                    batch[key] = _pad_batch(batch[key], **arguments)
            except ERRORS as error:
                add_name(error, f"key {key!r}")
                raise
            masking = False
        if others:
            home, _ = adapt(batch[next(iter(self._fields))])
            batch |= {key: named(f"key {key!r}", _stacked, batch[key], home) for key in others}
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Collate, mask=self._mask), (self._fields,)

    def __repr__(self) -> str:
        return f"Collate({self._fields!r}, mask={self._mask!r})"


def _columns(samples: Any, needed: Iterable[Any], replaced: Any) -> dict[Any, Any]:
    """With every key of the samples but the one that is `replaced`."""
    if is_table(samples):
        names = getattr(samples, "column_names", samples.columns)
        samples = {name: samples[name] for name in names}
    if isinstance(samples, Mapping):
        columns = {key: column for key, column in samples.items() if key != replaced}
        _check_columns(columns, needed)
        return columns
    samples = list(samples)
    for kind in set(map(type, samples)):
        if not issubclass(kind, Mapping):
            index = list(map(type, samples)).index(kind)
            raise TypeError(f"sample {index} is a {kind.__name__}; pass dictionaries")
    keys = dict.fromkeys(itertools.chain(*samples, needed))
    keys.pop(replaced, None)
    try:
        return {key: [sample[key] for sample in samples] for key in keys}
    except KeyError:
        pairs = itertools.product([*needed, *keys], range(len(samples)))  # a field is named first
        key, index = next((key, i) for key, i in pairs if key not in samples[i])
        raise ValueError(
            f"sample {index} has no key {key!r}, only {list(samples[index])}; "
            "give every sample the same keys, with the fields among them"
        ) from None


def _check_columns(columns: dict[Any, Any], needed: Iterable[Any]) -> None:
    for key in needed:
        if key not in columns:
            raise ValueError(f"there is no column {key!r}, only {list(columns)}; add it")
    lengths = {key: _length(key, column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"the columns differ in length: {lengths}; give each an entry for each sample"
        )


def _length(key: Any, column: Any) -> int:
    shape = getattr(column, "shape", None)  # not every array has a len
    if shape is None and hasattr(column, "__len__") and not isinstance(column, (str, bytes, dict)):
        return len(column)
    if not shape:
        raise TypeError(
            f"key {key!r} holds a {type(column).__name__}, which is no column; "
            "pass a list of samples, or a column for each key"
        )
    return int(shape[0])


def _stacked(column: Any, home: Adapter) -> Any:
    """An array in the library of `home`, or else a list."""
    with contextlib.suppress(*_NOT_NUMBERS):
        if is_library_array(column):
            own, array = adapt(column)
            if holds_numbers(own.dtype):
                stays = _stays(own, home, own.needs_gradient(array))
                return array if stays else moved(own.to_numpy(array), home)
    entries = column.to_pylist() if hasattr(column, "to_pylist") else list(column)
    with contextlib.suppress(*_NOT_NUMBERS):
        if entries and (stacked := _stacked_entries(entries, column, home)) is not None:
            return stacked
    return entries


def _stacked_entries(entries: list[Any], column: Any, home: Adapter) -> Any:
    first = entries[0]
    if isinstance(first, (list, tuple)):
        if len(set(map(len, entries))) > 1:
            return None
    elif not isinstance(first, (int, float, complex, np.generic)):
        return _stacked_arrays(entries, home) if is_array(first) else None
    numbers = read_items([entries], cast_to(_own_dtype(column))).table[0]
    return moved(numbers, home) if holds_numbers(numbers.dtype) else None


def _own_dtype(column: Any) -> np.dtype[Any] | None:
    """The dtype that a column's numbers lose as they become Python's."""
    if hasattr(column, "to_pylist") or arrow.yields_lists(column):
        return arrow.innermost_dtype(column)
    dtype = np.asarray(column).dtype if is_array(column) else None
    return dtype if dtype is not None and holds_numbers(dtype) else None


def _stacked_arrays(arrays: list[Any], home: Adapter) -> Any:
    reading = read_items(arrays, AS_THEY_ARE)
    if reading.loose:
        return _pad_batch(arrays, axis=())  # which raises if they differ
    own, batch = reading.result, reading.batch()
    if any(map(batch.items.is_uneven, range(batch.ragged_axes))):
        return None
    if not _stays(own, home, bool(reading.tracked)):
        reading = reading._replace(result=beside(home, own.own_dtype))
    return without_padding(reading, batch, (rules.pad_batch, (batch.shape, batch.ragged_axes)))


def _stays(own: Adapter, home: Adapter, has_gradient: bool) -> bool:
    """Moving an array to `home` must not drop a gradient or a scale, nor wait for a device."""
    is_there = (own.library, own.device) == (home.library, home.device)
    return is_there or has_gradient or own.device_type != "cpu" or own.quantization is not None
