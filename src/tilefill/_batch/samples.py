"""Takes samples apart into columns, and puts a batch of the same kind together."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import named
from .._tilefill_native import columns_of_dictionaries, types_of
from .._values.columns import columns_of, entries_of, is_table
from .._values.reading import listed

Path = tuple[Any, ...]


class Place:
    """Stands for one entry of the samples, however deep it lies."""

    __slots__ = ("_path",)

    def __init__(self, path: Path) -> None:
        self._path = path

    def __repr__(self) -> str:
        return repr(self._path if len(self._path) > 1 else self._path[0])


class Container:
    """One container from each sample. Each of its entries becomes a column of `columns`."""

    __slots__ = ("_columns", "_entries", "_is_of_samples", "_kind", "_path", "_taken")

    def __init__(
        self, samples: Any, columns: dict[Place, Any], needed: Iterable[Any] = (), path: Path = ()
    ) -> None:
        """If the samples differ in their keys, the error is about one of `needed` if it can be."""
        self._columns, self._path, self._is_of_samples = columns, path, True
        self._kind: Any = dict
        self._entries: dict[Any, Any] = {}  # each has a Place, or a Container once a path enters it
        self._taken: set[Any] = set()
        for name, column in (
            columns_of_dictionaries(samples) or self._read(samples, needed)
        ).items():
            columns[self._added(name)] = column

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

    def _added(self, name: Any) -> Place:
        place = self._entries[name] = Place((*self._path, name))
        return place

    def places_of(self, key: Any, mask: Any) -> tuple[Place, Place | None]:
        """Of a field, and of the mask beside it. A tuple is a path only if it is no key."""
        *steps, last = key if type(key) is tuple and key and key not in self._entries else (key,)
        holder = self
        for step in steps:
            holder = holder._entered(holder._name_of(step))
        place = holder._take(holder._name_of(last))
        if mask is not None and mask not in holder._entries:
            if holder._kind is not dict and holder._kind is not _NO_SAMPLES:
                raise TypeError(
                    f"key {place}: a {holder._kind.__name__} cannot take the mask {mask!r}; "
                    "give the field {'return_mask': True} instead"
                )
            holder._added(mask)
        return place, None if mask is None else holder._take(mask)

    def _entered(self, name: Any) -> "Container":
        if type(self._entries[name]) is Place:
            place, columns = self._take(name), self._columns
            inner, path = entries_of(columns.pop(place)), (*self._path, name)
            self._entries[name] = named(f"key {place}", Container, inner, columns, (), path)
        return self._entries[name]  # type: ignore[no-any-return]

    def _name_of(self, step: Any) -> Any:
        if self._kind is _NO_SAMPLES and step not in self._entries:
            self._columns[self._added(step)] = []
        if step in self._entries:
            return step
        names = list(self._entries)
        is_index = type(step) is int and issubclass(self._kind, (tuple, list))
        if is_index and -len(names) <= step < len(names):
            return names[step]
        if not self._is_of_samples:
            raise ValueError(f"there is no column {step!r}, only {names}; add it")
        raise ValueError(
            f"sample 0 has no key {Place((*self._path, step))}, only {names}; "
            "name one of those as the field"
        )

    def _take(self, name: Any) -> Place:
        if name in self._taken:
            raise ValueError(
                f"key {Place((*self._path, name))} is named twice, "
                "as a field, a mask or part of a path; name it once"
            )
        self._taken.add(name)
        return self._entries[name]  # type: ignore[no-any-return]

    def assembled(self, batches: dict[Place, Any]) -> Any:
        """What was made of its columns, in a container of the samples' kind."""
        kind = self._kind
        entries = {
            name: batches[own] if type(own) is Place else own.assembled(batches)
            for name, own in self._entries.items()
        }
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
