"""Collate."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from .._arguments.public import public
from .._errors import ERRORS, add_name, named
from .._libraries.creation import model_of, sent_to
from .._tilefill_native import count_lazily
from .._values.columns import entries_of
from .._values.reading import is_array
from .fields import Field
from .padding import pad_batch
from .samples import Columns
from .stacking import stacked

# A shared `out` would be overwritten by the next field, and by the next batch.
_OPTIONS = [
    name
    for name in inspect.signature(pad_batch).parameters
    if name not in ("items", "return_mask", "out")
]
_ARGUMENTS = [*_OPTIONS, "mask", "return_mask"]  # of one field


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

    __slots__ = ("_fields", "_given", "_like", "_mask", "_options")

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
        self._fields = tuple([(key, made.get(key)) for key in fields])
        # A loader's threads share all of these. An array must not wait for the collector, though.
        arguments = [field.arguments for field in made.values()]
        if not any(is_array(each) for given in (options, *arguments) for each in given.values()):
            count_lazily(self, self._given, self._fields, *self._fields, *made.values(), *arguments)

    @public
    def __call__(self, samples: Any) -> Any:
        root, model = Columns(samples, self._given), self._like
        for key, field in self._fields:
            # A tuple is a path only if it is no key.
            holder, name = (root, key) if key in root.left else root.find(key)
            try:
                column = holder.left.pop(name)
                if field is None:
                    holder.entries[name] = entries_of(column)
                else:
                    batch = field.put(column, holder, name)
                    model = batch if model is None else model
            except ERRORS as error:
                add_name(error, holder.describe(name))
                raise
        return self._finished(root, root.first_array() if model is None else model)

    def _finished(self, holder: Columns, model: Any) -> Any:
        """Stacks the columns that are no fields, in the library of `model`."""
        for name, inner in holder.inner.items():
            holder.entries[name] = self._finished(inner, model)
        for name, column in holder.left.items():
            try:
                batch = stacked(column, model)
                if self._like is not None and type(batch) is not list:
                    batch = sent_to(model_of(model), batch)
            except ERRORS as error:
                add_name(error, holder.describe(name))
                raise
            holder.entries[name] = batch
        return holder.assembled()

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Collate, mask=self._mask, **self._options), (self._given,)

    def __repr__(self) -> str:
        options = "".join([f", {name}={value!r}" for name, value in self._options.items()])
        return f"Collate({self._given!r}, mask={self._mask!r}{options})"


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
