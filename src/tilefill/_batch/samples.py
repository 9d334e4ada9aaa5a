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
Columns = dict[Any, Any]


def given_columns(batch: Any) -> Columns | None:
    """Those of a table, or of a dictionary that has a column for each key. None for samples."""
    if is_table(batch):
        return _of_one_length(columns_of(batch))
    return _of_one_length(dict(batch.items())) if isinstance(batch, Mapping) else None


class Place:
    """The key of a column that lies inside another. No key of the samples can equal it."""

    __slots__ = ("_path",)

    def __init__(self, path: Path) -> None:
        self._path = path

    def __repr__(self) -> str:
        return repr(self._path)


class Container:
    """One container from each sample. Each of its entries becomes one of the `columns`."""

    __slots__ = ("_inner", "_keys", "_kind", "_path", "_samples", "_taken", "columns")

    def __init__(
        self, samples: Any, columns: Columns | None, needed: Iterable[Any] = (), path: Path = ()
    ) -> None:
        """`columns` are those of the samples, if they are known. If the samples differ in their
        keys, the error is about one of `needed` if it can be."""
        self._samples, self._path = samples, path
        self._kind: Any = dict
        self._inner: dict[Any, Container] = {}  # those that a path has entered
        self._taken: set[Any] = set()
        self.columns = self._read(samples, needed) if columns is None else columns
        self._keys = {name: self._new_key(name) for name in self.columns}

    def _read(self, samples: Any, needed: Iterable[Any]) -> Columns:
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

    def keys_of(self, field: Any, mask: Any) -> tuple[Any, Any]:
        """Those of a field's column, and of the mask beside it or None."""
        holder = self
        if type(field) is tuple and field and field not in self._keys:  # a path, as it is no key
            *steps, field = field
            for step in steps:
                holder = holder._entered(holder._name_of(step))
        key = holder._taken_key(holder._name_of(field))
        return key, None if mask is None else named(f"key {key!r}", holder._mask_key, mask)

    def _mask_key(self, name: Any) -> Any:
        if name not in self._keys:
            if self._kind is not dict and self._kind is not _NO_SAMPLES:
                raise TypeError(
                    f"a {self._kind.__name__} cannot take the mask {name!r}; "
                    "give the field {'return_mask': True} instead"
                )
            self._keys[name] = self._new_key(name)
        return self._taken_key(name)

    def _new_key(self, name: Any) -> Any:
        return Place((*self._path, name)) if self._path else name

    def _entered(self, name: Any) -> "Container":
        if name not in self._inner:
            key, path = self._taken_key(name), (*self._path, name)
            samples = entries_of(self.columns.pop(key))
            inner = named(
                f"key {key!r}", Container, samples, columns_of_dictionaries(samples), (), path
            )
            self.columns.update(zip(inner._keys.values(), inner.columns.values(), strict=True))
            inner.columns = self.columns  # all the containers share the outermost's
            self._inner[name] = inner
        return self._inner[name]

    def _name_of(self, step: Any) -> Any:
        if step in self._keys:
            return step
        if self._kind is _NO_SAMPLES:
            self._keys[step] = self._new_key(step)
            self.columns[self._keys[step]] = []
            return step
        names = list(self._keys)
        is_index = type(step) is int and issubclass(self._kind, (tuple, list))
        if is_index and -len(names) <= step < len(names):
            return names[step]
        if is_table(self._samples) or isinstance(self._samples, Mapping):
            raise ValueError(f"there is no column {step!r}, only {names}; add it")
        raise ValueError(
            f"sample 0 has no key {self._new_key(step)!r}, only {names}; "
            "name one of those as the field"
        )

    def _taken_key(self, name: Any) -> Any:
        if name in self._taken:
            raise ValueError(
                f"key {self._keys[name]!r} is named twice, as a field, a mask or part of a path; "
                "name it once"
            )
        self._taken.add(name)
        return self._keys[name]

    def assembled(self, batches: Columns) -> Any:
        """What was made of its columns, in a container of the samples' kind."""
        kind, inner = self._kind, self._inner
        entries = {
            name: inner[name].assembled(batches) if name in inner else batches[key]
            for name, key in self._keys.items()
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
    first, classes = _kind_of(type(samples[0])), types_of(samples)
    if first and len(classes) == 1:
        return first
    allowed = (tuple, list) if first in (tuple, list) else (first,) if first else ()
    wrong = {own for own in classes if _kind_of(own) not in allowed}
    if not wrong:
        return first
    index, own = next((i, type(each)) for i, each in enumerate(samples) if type(each) in wrong)
    if first is None:
        problem = "which has no fields; pass dictionaries, tuples, lists or dataclasses"
    else:
        problem = f"but sample 0 is a {type(samples[0]).__name__}; pass samples of one kind"
    raise TypeError(f"sample {index} is a {own.__name__}, {problem}")


def _of_mappings(samples: tuple[Any, ...], needed: Iterable[Any]) -> Columns:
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


def _of_sequences(samples: tuple[Any, ...], names: Any) -> Columns:
    for index, sample in enumerate(samples):
        if len(sample) != len(names):
            raise ValueError(
                f"sample {index} has {len(sample)} entries but sample 0 has {len(names)}; "
                "give every sample the same entries"
            )
    return dict(zip(names, map(list, zip(*samples, strict=True)), strict=True))


def _of_one_length(columns: Columns) -> Columns:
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
