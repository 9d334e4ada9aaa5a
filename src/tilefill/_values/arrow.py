"""Arrow's columns as NumPy arrays, through pyarrow, which is imported on use."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Lengths = NDArray[np.int64]

_PROTOCOLS = ("__arrow_c_array__", "__arrow_c_stream__")


class Blocks(NamedTuple):
    """The rows of a list column, each of which is a gapless array."""

    elements: NDArray[Any]  # of all the rows, one after another
    shapes: Lengths  # of each row. That of a null row begins with 0.

    def rows(self) -> list[NDArray[Any]]:
        parts = np.split(self.elements, self.shapes.prod(axis=1).cumsum())
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=False)]


def offers_arrow(x: Any) -> bool:
    return any(hasattr(type(x), protocol) for protocol in _PROTOCOLS)


def pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(f"{error}; install tilefill with its 'arrow' extra") from error
    return pyarrow


def imported(column: Any) -> Any:
    """A ChunkedArray, with one chunk at least."""
    pa = pyarrow()
    try:
        if not isinstance(column, pa.ChunkedArray):
            is_stream = hasattr(column, "__arrow_c_stream__")
            column = pa.chunked_array(column if is_stream else [pa.array(column)])
    except pa.ArrowException as error:
        name = type(column).__name__
        raise TypeError(f"Arrow cannot read this {name} ({error}); pass its rows") from None
    if pa.types.is_null(column.type):  # what Arrow makes of rows that are all null
        column = column.cast(pa.list_(pa.null()))
    return column if column.num_chunks else pa.chunked_array([pa.nulls(0, column.type)])


def entry_type(kind: Any) -> Any:
    """The type of what a list or a tensor holds, or None for any other type."""
    pa, stored = pyarrow(), getattr(kind, "storage_type", kind)
    lists = pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType
    is_list = isinstance(stored, (*lists, pa.FixedSizeListType)) and not pa.types.is_map(stored)
    return stored.value_type if is_list else None


def element_type(kind: Any) -> Any:
    """The type of the elements, however deep in lists they lie."""
    while (entry := entry_type(kind)) is not None:
        kind = entry
    return kind


def is_tensor(kind: Any) -> bool:
    return isinstance(kind, pyarrow().FixedShapeTensorType)


def fixed_sizes(kind: Any) -> list[int]:
    """The shape of a row, with 0 where the type leaves it open."""
    if is_tensor(kind):
        # Its `shape` is in the order of memory. `permutation` gives each axis's place there.
        axes = kind.permutation or range(len(kind.shape))
        return [kind.shape[axis] for axis in axes] or [1]
    if (entry := entry_type(kind)) is None:
        return []
    return [getattr(getattr(kind, "storage_type", kind), "list_size", 0), *fixed_sizes(entry)]


def number_dtype(kind: Any) -> np.dtype[Any] | None:
    types = pyarrow().types
    if types.is_null(kind):  # what Arrow makes of rows that are all `[]`, as NumPy makes float64
        return np.dtype(np.float64)
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_integer(kind) or types.is_floating(kind):
        code = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{code}{kind.bit_width // 8}")
    return None


def nulls(array: Any) -> NDArray[np.bool]:
    return array.is_null().to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def null_inside(row: int) -> ValueError:
    return ValueError(f"row {row} has a null inside it; fill or drop the nulls")


def uneven_inside(row: int) -> ValueError:
    return ValueError(f"the lists inside row {row} differ in length; pad them first")


def as_vector(values: Any) -> NDArray[Any]:
    """Numbers are a read-only view, whatever lies under a null. Bools are unpacked from bits."""
    pa, dtype = pyarrow(), number_dtype(values.type)
    if pa.types.is_nested(getattr(values.type, "storage_type", values.type)):
        raise TypeError(f"the column holds {values.type}; pass one of its fields")
    if dtype is None:
        return values.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    if values.null_count == len(values):  # then there may be no buffer
        flat = np.zeros(len(values), dtype)
        return np.frombuffer(flat.data.toreadonly(), dtype)
    values = values.cast(pa.uint8()) if dtype.kind == "b" else values
    buffer = memoryview(values.buffers()[1]).toreadonly()
    return np.frombuffer(buffer, dtype, len(values), values.offset * dtype.itemsize)


def chunk_blocks(column: Any) -> list[Blocks]:
    """The blocks of each chunk of a list column. Arrow copies only values that lie scattered."""
    firsts = np.cumsum([0, *map(len, column.chunks)]).tolist()
    return list(map(_blocks, column.chunks, firsts))


def joined(chunks: list[Blocks]) -> Blocks:
    return (
        chunks[0] if len(chunks) == 1 else Blocks(*map(np.concatenate, zip(*chunks, strict=True)))
    )


def stacked(given: Any) -> NDArray[Any]:
    """A column as one array. Raises ValueError if it has a null, or if its rows differ in shape."""
    column = imported(given)
    if column.null_count:
        raise ValueError(f"row {nulls(column).argmax()} is null; fill or drop the nulls")
    if entry_type(column.type) is None:
        return np.concatenate([as_vector(chunk) for chunk in column.chunks])
    elements, shapes = joined(chunk_blocks(column))
    if (differs := (shapes != shapes[:1]).any(axis=1)).any():
        raise ValueError(f"row {differs.argmax()} has another shape than row 0; pad the rows first")
    return elements.reshape(len(shapes), *(shapes[0] if len(shapes) else fixed_sizes(column.type)))


def _blocks(chunk: Any, first_row: int) -> Blocks:
    """Goes down a level of lists at a time."""
    chunk.validate(full=True)  # Arrow trusts the offsets from here on
    values, tensor = chunk, None
    counts = np.ones(len(chunk), np.int64)  # how many of `values` each row has
    lengths: list[Lengths] = []  # of each row, on each axis so far

    def row_of(is_wrong: NDArray[np.bool]) -> int:
        return first_row + int(np.searchsorted(counts.cumsum(), is_wrong.argmax(), "right"))

    while entry_type(values.type) is not None:
        tensor = values.type if is_tensor(values.type) else None
        values = getattr(values, "storage", values)
        if (size := getattr(values.type, "list_size", None)) is not None:
            sizes = fixed_sizes(tensor) if tensor is not None else [size]
            own = [np.full(len(chunk), each, np.int64) for each in sizes]
            if values.null_count:  # only rows may be null
                own[0][nulls(values)] = 0
        else:
            each = values.value_lengths().fill_null(0).to_numpy()
            own = [np.zeros(len(chunk), np.int64)]
            own[0][counts > 0] = each[(counts.cumsum() - counts)[counts > 0]]
            if (differs := own[0].repeat(counts) != each).any():
                raise uneven_inside(row_of(differs))
        lengths += own
        counts, values = counts * np.prod(own, axis=0), values.flatten()
        if values.null_count:
            raise null_inside(row_of(nulls(values)))
    elements = as_vector(values)
    if tensor is not None and tensor.permutation and elements.size:
        axes = [axis + 1 for axis in tensor.permutation]
        elements = elements.reshape(-1, *tensor.shape).transpose(0, *axes).reshape(-1)
    return Blocks(elements, np.stack(lengths, axis=1))
