"""Which dtype, library and device a padded batch gets from its items."""

import functools
import itertools
import numbers
import reprlib
from typing import Any

import numpy as np

from .._errors import at_item
from .._libraries.creation import adapter_for, with_dtype
from .._run.adapter import Adapter
from .._values.reading import ROWS, read, refuse_unread_collection

Arrays = dict[int, tuple[Adapter, Any]]  # by the item's index
Dtypes = list[np.dtype[Any]]

# Every Python int counts as int64, so that one too large raises instead of becoming a float.
_DTYPE_OF_TYPE: dict[type, np.dtype[Any]] = {
    **{dtype.type: dtype for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")},
    **{kind: np.dtype(kind) for kind in (bool, int, float, complex)},
}
_NUMBER_KINDS = "bifc"  # each holds those before it


def result_adapter(
    arrays: Arrays, rows: dict[int, Any], dtype: Any, target: Adapter | None
) -> Adapter:
    """The dtype comes from `dtype`, or else the arrays, or else `out`, or else the rows.

    An empty item has no say, unless nothing else has: an array made from `[]` is a float by chance.
    """
    filled = {i: (own, x) for i, (own, x) in arrays.items() if 0 not in x.shape}
    library = next((own for own, _ in arrays.values()), None)
    if filled:
        adapter = _common_adapter(filled, dtype)
    elif target is not None:
        adapter = with_dtype(target, dtype)
    elif dtype is not None:
        adapter = adapter_for(dtype) if library is None else with_dtype(library, dtype)
    else:
        dtypes = [own for i, row in rows.items() for own in at_item(i, _row_dtypes, row)]
        if arrays and not dtypes:
            chosen = {i: pair for i, pair in arrays.items() if not _is_empty_list(*pair)}
            return _common_adapter(chosen or dict([*arrays.items()][:1]), None)
        natural = _common_dtype(dtypes)
        return adapter_for(natural) if library is None else library.variant(natural, inferred=True)
    may_narrow = dtype is not None or not filled or adapter.quantization is not None
    for i, row in rows.items():
        _check_row(i, row, adapter, may_narrow)
    return adapter


def is_bytes_for(row: Any, adapter: Adapter) -> bool:
    """`bytes` is a row only in a batch of uint8: elsewhere it could be text, or wider numbers."""
    if adapter.quantization or not isinstance(row, bytes):
        return False
    return adapter.element == np.dtype(np.uint8)


def _common_adapter(arrays: Arrays, dtype: Any) -> Adapter:
    first_index, (first, _) = next(iter(arrays.items()))
    for i, (adapter, _) in arrays.items():
        if adapter.device != first.device:
            problem = f"item {i} is on {adapter.device} but item {first_index} is on {first.device}"
            raise ValueError(f"{problem}; move it")
        if adapter.library != first.library:
            raise TypeError(
                f"item {i} is a {adapter.library} array "
                f"but item {first_index} is a {first.library} one; convert it"
            )
        if dtype is None and not adapter.holds_same_elements(first):
            raise TypeError(
                f"item {i} holds {adapter.describe()} "
                f"but item {first_index} holds {first.describe()}; convert it or pass dtype="
            )
    return with_dtype(first, dtype)


def _is_empty_list(own: Adapter, x: Any) -> bool:
    """Whether `x` is what its library makes of `[]`."""
    return tuple(x.shape) == (0,) and own.element == own.usual_float


def _check_row(index: int, row: Any, adapter: Adapter, may_narrow: bool) -> None:
    """Among numbers, text is never parsed, and a fraction is dropped only where that was asked."""
    if adapter.dtype.kind == "O" or is_bytes_for(row, adapter):
        return
    breadth = _breadth(adapter.element)
    if breadth == len(_NUMBER_KINDS):  # for text, times and records, the casting rule decides
        return at_item(index, lambda: refuse_unread_collection(read(row, adapter.dtype)))
    for dtype in at_item(index, _row_dtypes, row):
        if _is_text(dtype):
            raise TypeError(f"item {index} holds {dtype} but the batch holds numbers; convert it")
        if _breadth(dtype) > breadth and not may_narrow:
            raise TypeError(
                f"item {index} holds {dtype} but the arrays hold {adapter.describe()}; pass dtype="
            )


def _row_dtypes(row: Any) -> Dtypes:
    """The dtypes of the numbers and NumPy scalars in an item, in order. Refuses other elements."""
    row = read(row, np.dtype(float))  # among numbers, a null has no place
    refuse_unread_collection(row)
    if isinstance(row, (str, bytes)):
        raise TypeError(
            f"{reprlib.repr(row)} could be one string or a row of codes; "
            "pass a string dtype, or an array such as np.frombuffer(data, np.uint8)"
        )
    dtypes = _dtypes(row)
    try:
        np.shape(row)
    except ValueError:
        raise ValueError("its rows differ in length or depth; pad each row first") from None
    return dtypes


def _dtypes(values: Any) -> Dtypes:
    if isinstance(values, (np.ndarray, np.generic)):
        if values.dtype.kind != "O":
            return [values.dtype] if values.size else []
        return list(dict.fromkeys(map(_dtype_of_scalar, values.flat)))
    if isinstance(values, ROWS):
        kinds = dict.fromkeys(map(type, values))
        if kinds.keys() <= _DTYPE_OF_TYPE.keys():
            return [_DTYPE_OF_TYPE[kind] for kind in kinds]
        if kinds.keys() <= {list, tuple}:  # a whole level at a time is quicker than a row
            return _dtypes(list(itertools.chain(*values)))
        return list(dict.fromkeys(itertools.chain.from_iterable(map(_dtypes, values))))
    return [_dtype_of_scalar(values)]


def _dtype_of_scalar(scalar: Any) -> np.dtype[Any]:
    if isinstance(scalar, np.generic):
        return scalar.dtype
    if not isinstance(scalar, numbers.Number):
        raise TypeError(
            f"{reprlib.repr(scalar)} is not a number; "
            f"pass numbers, or a dtype that holds a {type(scalar).__name__}"
        )
    other = np.int64 if isinstance(scalar, numbers.Integral) else np.float64
    return _DTYPE_OF_TYPE.get(type(scalar), np.dtype(other))


def _common_dtype(dtypes: Dtypes) -> np.dtype[Any]:
    """The dtype that np.array would give all the elements, except that integers stay integers."""
    distinct = list(dict.fromkeys(dtypes)) or [np.dtype(np.float64)]
    try:
        common: np.dtype[Any] = functools.reduce(np.promote_types, distinct)
    except TypeError:
        raise _mixture(distinct) from None
    if any(_is_text(dtype) != _is_text(common) for dtype in distinct):
        raise _mixture(distinct)
    is_whole = all(dtype.kind in "biu" for dtype in distinct)
    return np.dtype(np.int64) if is_whole and common.kind == "f" else common


def _mixture(dtypes: Dtypes) -> TypeError:
    return TypeError(f"the lists mix {', '.join(map(str, dtypes))}; convert them to one dtype")


def _is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "SUT"


def _breadth(element: np.dtype[Any] | str) -> int:
    """Which Python numbers a dtype holds. Only its name tells, if NumPy does not have it."""
    if isinstance(element, str) or element.isbuiltin == 2:
        name = str(element)
        return _NUMBER_KINDS.index("i" if "int" in name else "c" if "complex" in name else "f")
    kind = element.kind.replace("u", "i")
    return _NUMBER_KINDS.index(kind) if kind in _NUMBER_KINDS else len(_NUMBER_KINDS)
