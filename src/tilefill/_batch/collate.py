"""Collate."""

import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from .._arguments.public import public
from .._errors import named
from .._libraries.lookup import adapt
from .._tilefill_native import collate, columns_of_dictionaries, types_of
from .._values.columns import columns_of, is_table
from .._values.reading import listed
from .fields import Field
from .padding import pad_batch
from .stacking import stacked

# A shared `out` would be overwritten by the next field, and by the next batch.
_ARGUMENTS = [
    name
    for name in inspect.signature(pad_batch).parameters
    if name not in ("items", "return_mask", "out")
]


class Collate:
    """A `collate_fn` that pads some keys of a list of dictionaries, or of a dictionary of columns.

    Other keys are stacked if they hold numbers or arrays of one shape, in the library of the first
    field, and are otherwise left as lists. It can be pickled, and so sent to a loader's workers.

    Args:
        fields: For each key to pad, its pad value, or a dictionary of `pad_batch` arguments.
        mask: The key for the first field's mask. If the samples have that key, theirs is padded
            with 0. It has that field's dtype if that is an integer, and is otherwise bool.
        options: Arguments of `pad_batch` for every field that does not have its own. A `dtype` here
            refuses a field whose values it would change, as an integer one does those of floats.

    Raises:
        TypeError: An argument is not one of `pad_batch`, or a sample is no dictionary.
        ValueError: A sample lacks a key, or columns differ in length. Errors of `pad_batch` come
            with their key.

    >>> collate = tilefill.Collate({"ids": 0, "labels": -100}, mask="mask")
    >>> samples = [{"ids": [5, 6], "labels": [6], "n": 1}, {"ids": [7], "labels": [], "n": 2}]
    >>> {key: value.tolist() for key, value in collate(samples).items()}
    {'ids': [[5, 6], [7, 0]], 'labels': [[6], [-100]], 'n': [1, 2], 'mask': [[1, 1], [1, 0]]}
    """

    __slots__ = ("_fields", "_given", "_mask", "_native_fields", "_options")

    @public
    def __init__(self, fields: Mapping[Any, Any], *, mask: Any = None, **options: Any) -> None:
        if not isinstance(fields, Mapping):
            kind = type(fields).__name__
            raise TypeError(f"fields is a {kind}; pass a dictionary such as {{'input_ids': 0}}")
        if not fields:
            raise ValueError("fields is empty; name a key to pad, such as {'input_ids': 0}")
        if isinstance(mask, bool) or mask in fields:
            raise ValueError(f"mask={mask!r} must name a key to add, such as 'attention_mask'")
        self._mask, self._options = mask, options
        self._given = {
            key: dict(given) if isinstance(given, Mapping) else {"value": given}
            for key, given in fields.items()
        }
        for name in itertools.chain(options, *self._given.values()):
            if name not in _ARGUMENTS:
                raise TypeError(f"{name!r} is not an option; use {', '.join(_ARGUMENTS)}")
        self._fields = {key: Field(own, options) for key, own in self._given.items()}
        self._native_fields = {
            key: (field.arguments, field.shares_dtype) for key, field in self._fields.items()
        }

    @public
    def __call__(self, samples: Any) -> dict[Any, Any]:
        batch = _columns(samples, self._fields)
        for key in collate(batch, self._native_fields, self._mask):
            named(f"key {key!r}", self._finish, batch, key)
        return batch

    def _finish(self, batch: dict[Any, Any], key: Any) -> None:
        """Replaces a column that native code has left. The fields come before the others."""
        field, first, mask = self._fields.get(key), next(iter(self._fields)), self._mask
        if field is None:
            batch[key] = stacked(batch[key], adapt(batch[first])[0])
        elif key is first and mask is not None:
            batch[key], batch[mask] = field.with_mask(batch[key], batch, mask)
        else:
            batch[key] = field.padded(batch[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Collate, mask=self._mask, **self._options), (self._given,)

    def __repr__(self) -> str:
        options = "".join([f", {name}={value!r}" for name, value in self._options.items()])
        return f"Collate({self._given!r}, mask={self._mask!r}{options})"


def _columns(samples: Any, needed: Mapping[Any, Any]) -> dict[Any, Any]:
    if (columns := columns_of_dictionaries(samples)) and columns.keys() >= needed.keys():
        return columns
    if (in_table := is_table(samples)) or isinstance(samples, Mapping):
        columns = columns_of(samples) if in_table else dict(samples.items())
        _check_columns(columns, needed)
        return columns
    samples = tuple(listed(samples))
    for kind in types_of(samples):
        if not issubclass(kind, Mapping):
            index = list(map(type, samples)).index(kind)
            raise TypeError(f"sample {index} is a {kind.__name__}; pass dictionaries")
    keys = dict.fromkeys(itertools.chain(*samples, needed))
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
