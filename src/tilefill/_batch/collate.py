"""Collate."""

import functools
import inspect
from collections.abc import Iterable, Mapping
from sys import modules
from typing import Any

import numpy as np

from .._arguments.public import public
from .._errors import ERRORS, add_name, named
from .._libraries import COMPILER, is_compiling, never_traced
from .._libraries.creation import model_of, sent_to
from .._libraries.lookup import is_library_array
from .._tilefill_native import columns_of_dictionaries, count_lazily
from .._values.columns import entries_of
from .._values.reading import is_array
from .fields import Field
from .padding import pad_batch
from .samples import Columns, Container, given_columns
from .stacking import stacked

# A shared `out` would be overwritten by the next field, and by the next batch.
_OPTIONS = [
    name
    for name in inspect.signature(pad_batch).parameters
    if name not in ("items", "return_mask", "out")
]
_ARGUMENTS = [*_OPTIONS, "mask", "return_mask"]  # of one field
# Each has its key, that of its mask or None, and None in place of a Field if it stays a list.
Fields = Iterable[tuple[Any, Any, Field | None]]


class Collate:
    """A `collate_fn` that pads some fields of its samples, and gives a batch of their kind.

    Samples are dictionaries, tuples, lists, named tuples or dataclasses. It also takes a dictionary
    of columns, or a table. Other entries are stacked if they hold numbers or arrays of one shape,
    in the library of `like` or of the first padded field, and are otherwise left as lists. It can
    be pickled, and so sent to a loader's workers.

    Args:
        fields: Each is named by a key, an index or an attribute's name, or by a tuple of those for
            a path. It is given its pad value, or `list` to stay a list, or a dictionary of
            `pad_batch` arguments. There, "mask" is a key for the field's mask.
        mask: The key for the first padded field's mask. If the samples have that key, theirs is
            padded with 0. It has that field's dtype if that is an integer, and is otherwise bool.
        options: Arguments of `pad_batch` for every field that does not have its own. A `dtype` here
            refuses a field whose values it would change, as an integer one does those of floats.

    Raises:
        TypeError: An argument is not one of `pad_batch`, or the samples differ in kind.
        ValueError: A sample lacks a key, or columns differ in length. Errors of `pad_batch` come
            with their key, and their item is the sample.

    >>> collate = tilefill.Collate({"ids": 0, "labels": -100}, mask="mask")
    >>> samples = [{"ids": [5, 6], "labels": [6], "n": 1}, {"ids": [7], "labels": [], "n": 2}]
    >>> {key: value.tolist() for key, value in collate(samples).items()}
    {'ids': [[5, 6], [7, 0]], 'labels': [[6], [-100]], 'n': [1, 2], 'mask': [[1, 1], [1, 0]]}
    >>> collate = tilefill.Collate({0: 0, (1, "tags"): list})
    >>> rows, targets = collate([([5, 6], {"tags": [1]}), ([7], {"tags": [2]})])
    >>> rows.tolist(), targets
    ([[5, 6], [7, 0]], {'tags': [[1], [2]]})
    """

    __slots__ = ("_fields", "_given", "_keys", "_like", "_mask", "_options")

    @public
    def __init__(self, fields: Mapping[Any, Any], *, mask: Any = None, **options: Any) -> None:
        if not isinstance(fields, Mapping):
            kind = type(fields).__name__
            raise TypeError(f"fields is a {kind}; pass a dictionary such as {{'input_ids': 0}}")
        self._mask, self._options, self._like = mask, options, options.get("like")
        if not fields and self._like is None:
            raise ValueError(
                "fields is empty; name a key to pad, such as {'input_ids': 0}, "
                "or pass like= to stack every key"
            )
        self._given = {key: _arguments(given) for key, given in fields.items()}
        _check_names(options, _OPTIONS)
        if self._like is not None:
            model_of(self._like)  # refuses what is no array
        padded = {key: own for key, own in self._given.items() if own is not list}
        if mask is not None:
            first = next(iter(padded), None)
            if not padded or padded[first].get("mask") is not None:
                raise ValueError(
                    f"mask={mask!r} needs a first padded field with no mask of its own; "
                    "give the field {'mask': ...} instead"
                )
            padded[first] = {**padded[first], "mask": mask}
        for key, own in padded.items():
            _check_names(own, _ARGUMENTS)
            _check_mask_key(own.get("mask"), key, fields)
        made = {key: named(f"key {key!r}", Field, own, options) for key, own in padded.items()}
        masks = {key: field.mask_key for key, field in made.items() if field.mask_key is not None}
        self._fields = tuple([(key, masks.get(key), made.get(key)) for key in fields])
        # Columns that have all these keys need no Container, unless one may be named twice.
        names = [*fields, *masks.values()]
        self._keys = frozenset(fields) if len(set(names)) == len(names) else None
        # A loader's threads share all of these. An array must not wait for the collector, though.
        arguments = [field.arguments for field in made.values()]
        if not any(is_array(each) for given in (options, *arguments) for each in given.values()):
            shared = self._given, self._keys, self._fields, *self._fields, *made.values()
            count_lazily(self, *shared, *arguments)

    def __call__(self, samples: Any) -> Any:
        # As `public` does, whose own call would show in the time of a small batch.
        if COMPILER in modules and is_compiling():
            return self._call_between_graphs(samples)
        try:
            columns = columns_of_dictionaries(samples) or given_columns(samples)
            if columns and self._keys and columns.keys() >= self._keys:
                return self._collated(columns, self._fields)
            root = Container(samples, columns, self._given)
            fields = [(*root.keys_of(key, mask), field) for key, mask, field in self._fields]
            return root.assembled(self._collated(root.columns, fields))
        except ERRORS as error:
            add_name(error, "Collate")
            raise

    _call_between_graphs = never_traced(__call__)

    def _collated(self, left: Columns, fields: Fields) -> Columns:
        """A batch for each of these columns, which it uses up, and the fields' masks."""
        batches, model = left.copy(), self._like
        try:
            for key, mask_key, field in fields:
                if field is None:
                    batches[key] = entries_of(left.pop(key))
                    continue
                own_masks = None if mask_key is None else left.pop(mask_key, None)
                made = field.padded(left.pop(key), own_masks)
                batch = made[0] if field.has_mask else made
                batches[key] = made if field.returns_mask else batch
                if mask_key is not None:
                    batches[mask_key] = made[1]
                if model is None:
                    model = batch
            if model is None:
                model = _first_array(left.values())
            for key in left:
                batch = batches[key] = stacked(left[key], model)
                if self._like is not None and type(batch) is not list:
                    batches[key] = sent_to(model_of(model), batch)
        except ERRORS as error:
            add_name(error, f"key {key!r}")  # of either loop
            raise
        return batches

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Collate, mask=self._mask, **self._options), (self._given,)

    def __repr__(self) -> str:
        options = "".join([f", {name}={value!r}" for name, value in self._options.items()])
        return f"Collate({self._given!r}, mask={self._mask!r}{options})"


def _first_array(columns: Iterable[Any]) -> Any:
    """An array of the first sample, or else NumPy's class."""
    firsts = [each[0] if type(each) in (list, tuple) and each else each for each in columns]
    return next(filter(is_library_array, firsts), np.ndarray)


def _arguments(given: Any) -> Any:
    if given is list:
        return list
    return dict(given) if isinstance(given, Mapping) else {"value": given}


def _check_names(arguments: Mapping[str, Any], known: list[str]) -> None:
    for name in arguments:
        if name not in known:
            raise TypeError(f"{name!r} is not an option; use {', '.join(known)}")


def _check_mask_key(mask: Any, key: Any, fields: Mapping[Any, Any]) -> None:
    path = (*key[:-1], mask) if type(key) is tuple and len(key) > 1 else mask
    if mask is not None and (isinstance(mask, bool) or path in fields):
        raise ValueError(f"mask={mask!r} must name a key to add, such as 'attention_mask'")
