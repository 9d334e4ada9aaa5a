import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _tilefill_native as native
from .._plan.rules import Recipe
from .._run import registry
from .._run.adapter import Adapter
from .._run.cache import Prepared, prepare
from .._run.job import Job
from .._values.reading import as_array
from . import never_traced
from .base import numpy_dtype, require_host


class NumpyAdapter(Adapter):
    library = "NumPy"
    usual_float = np.dtype(np.float64)

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        require_host(device, self.library)
        return self if dtype is None else NumpyAdapter(numpy_dtype(dtype))

    def check_writable(self, array: NDArray[Any]) -> None:
        if not array.flags.writeable:
            raise ValueError("out is read-only; pass a writable array")

    def read_items(self, items: tuple[Any, ...]) -> native.Items | None:
        return native.Items.from_arrays(items) if isinstance(items[0], np.ndarray) else None


def adapt(x: Any) -> tuple[Adapter, NDArray[Any]]:
    array = as_array(x)
    return NumpyAdapter(array.dtype), array


@never_traced
def _prepare(recipe: Recipe, source: Any, constant: Any, out: Any, backend: str | None) -> Prepared:
    return prepare(Job(recipe, NumpyAdapter(source.dtype), source, constant, backend=backend), out)


# The one fast path: run_plain(recipe, source, constant, counts, out, backend). If the operands are
# plain NumPy arrays and their launch is native, it returns what `execute` would, and makes a job
# only when the cache has no launch yet. Otherwise, as for a source of None, it returns None.
run_plain = functools.partial(native.run_plain, registry, _prepare)
