import math
from typing import Any, NoReturn

import dask.array
import numpy as np
from numpy.typing import NDArray

from ..._run.adapter import Adapter
from ..._run.job import Job, Target
from ..._values.reading import as_array
from ..base import numpy_dtype, require_host
from . import graph


class DaskAdapter(Adapter):
    library = "Dask"
    is_lazy = True
    has_strides = False

    def __init__(self, dtype: np.dtype[Any], chunks: graph.Chunks) -> None:
        """A new array of the shape that `chunks` add up to gets those chunks."""
        self.dtype, self._chunks = dtype, chunks

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        require_host(device, self.library)
        return self if dtype is None else DaskAdapter(numpy_dtype(dtype), self._chunks)

    def check_writable(self, array: Any) -> NoReturn:
        raise TypeError(
            "a Dask array cannot be written in place; use the lazy result, or dask.array.store"
        )

    def view(self, array: Any) -> NoReturn:
        raise TypeError("a Dask array is lazy and cannot be used here; call .compute() on it first")

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return as_array(array.compute())

    def flatten(self, array: Any) -> Any:
        # Dask's reshape trips over chunks with no elements.
        if array.size == 0:
            return dask.array.zeros(0, dtype=array.dtype, chunks=-1)
        return array.rechunk([tuple(filter(None, row)) for row in array.chunks]).reshape(-1)

    def record(self, job: Job, out: Target | None) -> Any:
        if out is not None:
            raise TypeError("out= cannot take a lazy result; use dask.array.store(result, out)")
        return graph.gathered(job) if job.tracked else graph.filled(job, self._chunks)


def adapt(array: Any) -> tuple[Adapter, Any]:
    if hasattr(array, "expr"):
        raise TypeError(
            "Dask's array.query-planning is not supported; turn it off before importing dask.array"
        )
    if any(map(math.isnan, array.shape)):
        raise ValueError(
            "the Dask array has unknown chunk sizes; call .compute_chunk_sizes() on it first"
        )
    if type(array._meta) not in (np.ndarray, np.memmap):
        kind = type(array._meta).__name__
        raise TypeError(f"Dask arrays of {kind} chunks are not supported; use NumPy chunks")
    return DaskAdapter(array.dtype, array.chunks), array
