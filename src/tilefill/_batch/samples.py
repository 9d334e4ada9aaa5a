"""Takes samples apart into columns, and puts a batch of the same kind together."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import named
from .._libraries.lookup import is_library_array
from .._tilefill_native import columns_of_dictionaries, types_of
from .._values.columns import columns_of, entries_of, is_table
from .._values.reading import listed

Path = tuple[Any, ...]


class Columns:
    """One container from each sample, as a column for each of its entries."""

    __slots__ = ("_is_of_samples", "_kind", "_path", "entries", "inner", "left")

    def __init__(self, samples: Any, needed: Iterable[Any] = (), path: Path = ()) -> None:
        """If the samples differ in their keys, the error is about one of `needed` if it can be."""
        self._path, self._is_of_samples = path, True
        self._kind: Any = dict
        self.inner: dict[Any, Columns] = {}  # those that a path has entered
        self.entries: dict[Any, Any] = columns_of_dictionaries(samples) or self._read(
            samples, needed
        )
        self.left = self.entries.copy()  # the columns that no batch has replaced yet

    def _read(self, samples: Any, needed: Iterable[Any]) -> dict[Any, Any]:
        if (in_table := is_table(samples)) or isinstance(samples, Mapping):
            self._is_of_samples = False
            return _of_one_length(columns_of(samples) if in_table else dict(samples.items()))
        if not (samples := tuple(listed(samples))):
            self._kind = _NO_SAMPLES
            return {}
        kind = self._kind = _common_kind(samples)
        if kind is dict:
            return _of_mappings(samples, needed)
        if issubclass(kind, (tuple, list)):
            return _of_sequences(samples, getattr(kind, "_fields", range(len(samples[0]))))
        names = [field.name for field in dataclasses.fields(kind)]
        as_mappings = [{n: getattr(each, n) for n in names if hasattr(each, n)} for each in samples]
        return _of_mappings(tuple(as_mappings), needed)  # a field may be unset

    def find(self, key: Any) -> tuple["Columns", Any]:
        """The container that holds the field of an index or a path, and the field's name there."""
        *steps, last = key if type(key) is tuple and key else (key,)
        holder = self
        for step in steps:
            holder = holder._entered(step)
        return holder, holder._unused(holder._name_of(last))

    def _entered(self, step: Any) -> "Columns":
        name = self._name_of(step)
        if name not in self.inner:
            column, path = entries_of(self.left.pop(self._unused(name))), (*self._path, name)
            self.inner[name] = named(self.describe(name), Columns, column, (), path)
        return self.inner[name]

    def _name_of(self, step: Any) -> Any:
        if self._kind is _NO_SAMPLES and step not in self.entries:
            self.entries[step] = self.left[step] = []
        if step in self.entries:
            return step
        names = list(self.entries)
        is_index = type(step) is int and issubclass(self._kind, (tuple, list))
        if is_index and -len(names) <= step < len(names):
            return names[step]
        if not self._is_of_samples:
            raise ValueError(f"there is no column {step!r}, only {names}; add it")
        raise ValueError(
            f"sample 0 has no {self.describe(step)}, only {names}; name one of those as the field"
        )

    def _unused(self, name: Any) -> Any:
        if name not in self.left:
            raise ValueError(
                f"{self.describe(name)} is named twice, as a field, a mask or part of a path; "
                "name it once"
            )
        return name

    def take_own_masks(self, name: Any) -> Any:
        """Makes room for a mask. Returns the samples' masks of that name, or None."""
        if name in self.entries:
            masks = self.left.pop(self._unused(name))
            return None if type(masks) is list and all(mask is None for mask in masks) else masks
        if self._kind is not dict and self._kind is not _NO_SAMPLES:
            raise TypeError(
                f"a {self._kind.__name__} cannot take the mask {name!r}; "
                "give the field {'return_mask': True} instead"
            )
        return None

    def describe(self, name: Any) -> str:
        return f"key {(*self._path, name) if self._path else name!r}"

    def first_array(self) -> Any:
        """An array of the first sample that is yet to be stacked, or else NumPy's class."""
        own = [each[0] if type(each) is list and each else each for each in self.left.values()]
        inner = [holder.first_array() for holder in self.inner.values()]
        return next(filter(is_library_array, own + inner), np.ndarray)

    def assembled(self) -> Any:
        """The entries, in a container of the samples' kind."""
        entries, kind = self.entries, self._kind
        if kind is dict or kind is _NO_SAMPLES:
            return entries
        if issubclass(kind, (tuple, list)):
            return getattr(kind, "_make", kind)(entries.values())
        batch = object.__new__(kind)  # `__post_init__` was written for one sample
        for name, entry in entries.items():
            object.__setattr__(batch, name, entry)
        return batch


_NO_SAMPLES = type(None)  # as a kind of container. It has any key, and its batch is a dictionary.


def _kind_of(own: type) -> Any:
    """The class of the batch for samples of this class, or None if they hold no fields."""
    if issubclass(own, Mapping):
        return dict
    if dataclasses.is_dataclass(own) or (issubclass(own, tuple) and hasattr(own, "_make")):
        return own
    return next((kind for kind in (tuple, list) if issubclass(own, kind)), None)


def _common_kind(samples: tuple[Any, ...]) -> Any:
    first = _kind_of(type(samples[0]))
    allowed = (tuple, list) if first in (tuple, list) else (first,) if first else ()
    wrong = {own for own in types_of(samples) if _kind_of(own) not in allowed}
    if not wrong:
        return first
    index, own = next((i, type(each)) for i, each in enumerate(samples) if type(each) in wrong)
    if first is None:
        problem = "which has no fields; pass dictionaries, tuples, lists or dataclasses"
    else:
        problem = f"but sample 0 is a {type(samples[0]).__name__}; pass samples of one kind"
    raise TypeError(f"sample {index} is a {own.__name__}, {problem}")


def _of_mappings(samples: tuple[Any, ...], needed: Iterable[Any]) -> dict[Any, Any]:
    keys = dict.fromkeys(itertools.chain(*samples))
    try:
        return {key: [sample[key] for sample in samples] for key in keys}
    except KeyError:
        pairs = itertools.product([*filter(keys.__contains__, needed), *keys], range(len(samples)))
        key, index = next((key, i) for key, i in pairs if key not in samples[i])
        raise ValueError(
            f"sample {index} has no key {key!r}, only {list(samples[index])}; "
            "give every sample the same keys, with the fields among them"
        ) from None


def _of_sequences(samples: tuple[Any, ...], names: Any) -> dict[Any, Any]:
    for index, sample in enumerate(samples):
        if len(sample) != len(names):
            raise ValueError(
                f"sample {index} has {len(sample)} entries but sample 0 has {len(names)}; "
                "give every sample the same entries"
            )
    return dict(zip(names, map(list, zip(*samples, strict=True)), strict=True))


def _of_one_length(columns: dict[Any, Any]) -> dict[Any, Any]:
    lengths = {key: _length(key, column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"the columns differ in length: {lengths}; give each an entry for each sample"
        )
    return columns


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
