"""Lazy results: each chunk is a window of the plan, made from the source chunks that it reads."""

import itertools
import math
import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from ... import _tilefill_native as native
from ..._plan import rules
from ..._plan.layout import check_size
from ..._plan.lowering import constant_strides
from ..._plan.maps import IDENTITY, Axis, Plan
from ..._run import registry
from ..._run.execute import create
from ..._run.job import Job
from ..._run.resources import cache_info, single_threaded
from ..._values.conversion import Conversion
from ..._values.memory import making_room
from ..._values.reading import as_array
from ..._values.views import sliced
from .. import never_traced
from ..numpy import NumpyAdapter
from .chunks import Cut, chunk_lengths, cut_axis

Chunks = tuple[tuple[int, ...], ...]
_MOST_CHUNKS = 2**24  # each is a task, which takes about a kilobyte


class _Window(NamedTuple):
    """The task that makes one chunk. Pickled arrays hold these fields, and a Cut's, in order."""

    plan: Plan  # with no axes; the cuts have them
    cuts: tuple[Cut, ...]
    dtype: np.dtype[Any]
    constant: NDArray[Any] | None
    backend: str | None
    is_scalar: bool = False  # the source has no axes
    conversion: Conversion | None = None  # from `dtype`

    @never_traced
    def __call__(self, *chunks: NDArray[Any]) -> Any:
        plan = self.plan._replace(axes=tuple(cut.axis for cut in self.cuts))
        tables = [native.Counts(cut.counts) for cut in self.cuts if cut.counts is not None]
        recipe, counts = (rules.given, (plan,)), tables[0] if tables else None
        _fit_cache_to_worker()
        token = single_threaded.set(True)
        try:
            source, conversion = self._join(plan, chunks), self.conversion
            result = NumpyAdapter(conversion.result.dtype if conversion else self.dtype)
            job = Job(
                recipe,
                result,
                source,
                self.constant,
                counts,
                backend=self.backend,
                conversion=conversion,
            )
            return create(job)
        finally:
            single_threaded.reset(token)

    def _as_array(self, chunk: Any, rank: int) -> NDArray[Any]:
        is_cell = type(chunk) is np.ndarray and not chunk.shape
        if self.is_scalar and self.dtype.hasobject and not is_cell:
            # Dask hands over the bare element, which may itself be a list or an array.
            cell = np.empty((), self.dtype)
            cell[()] = chunk
            chunk = cell
        elif type(chunk) not in (bool, int, float, complex, str, bytes):
            chunk = as_array(chunk)
            if not np.can_cast(chunk.dtype, self.dtype):
                problem = f"a chunk holds {chunk.dtype} but its Dask array declares {self.dtype}"
                raise TypeError(f"{problem}; correct its dtype")
        return np.array(chunk, self.dtype, copy=None, ndmin=rank)

    def _join(self, plan: Plan, chunks: tuple[NDArray[Any], ...]) -> NDArray[Any]:
        boxes = itertools.product(*[[part for _, part in cut.pieces] for cut in self.cuts])
        parts = [
            sliced(self._as_array(chunk, len(box)), box)
            for chunk, box in zip(chunks, boxes, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        joined = native.empty(plan.source_shape, self.dtype)
        ends = [
            [0, *itertools.accumulate(part.stop - part.start for _, part in cut.pieces)]
            for cut in self.cuts
        ]
        slots = itertools.product(*[itertools.starmap(slice, itertools.pairwise(e)) for e in ends])
        for slot, part in zip(slots, parts, strict=True):
            joined[slot] = part
        return joined


def _fit_cache_to_worker() -> None:
    """A worker's memory limit is Dask's own, which the cache's default knows nothing of."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return
    try:
        worker = distributed.get_worker()
    except ValueError:  # a local scheduler is running this task
        return
    if worker.nanny is None and distributed.Scheduler._instances:
        return  # the whole cluster is threads in the user's process, which outlives it
    share = (worker.memory_manager.memory_limit or sys.maxsize) // 4
    if share < cache_info().limit:
        native.set_cache_limit(share)


def _as_stored(value: NDArray[Any] | None) -> Any:
    """Wraps a value so that `tokenize` tells apart those that are equal but not the same."""
    objects = value.flat if value is not None and value.dtype.kind == "O" else ()
    return types.SimpleNamespace(value=value, identities=[id(each) for each in objects])


def _budget(dtype: np.dtype[Any]) -> int:
    chunk_bytes = int(dask.utils.parse_bytes(dask.config.get("array.chunk-size")))
    return max(1, chunk_bytes // max(dtype.itemsize, 1))


def _check_chunk_count(shape: tuple[int, ...], lengths: list[int]) -> None:
    count = math.prod(
        [-(-size // length) or 1 for size, length in zip(shape, lengths, strict=True)]
    )
    if count > _MOST_CHUNKS:
        raise ValueError(
            f"the result would have {count} chunks, and a graph can have {_MOST_CHUNKS}; "
            "use larger chunks, or a smaller result"
        )


def _part(value: NDArray[Any], cuts: tuple[Cut, ...]) -> NDArray[Any]:
    """The part of a colour that lies over one chunk."""
    pairs = zip(value.shape[::-1], cuts[::-1], strict=False)
    parts = [cut.out if length > 1 else slice(None) for length, cut in pairs][::-1]
    return sliced(value, [slice(None)] * (value.ndim - len(parts)) + parts)


def _conversion_part(conversion: Conversion, cuts: tuple[Cut, ...]) -> Conversion:
    source, result, steps, factors = conversion
    if factors is not None:
        factors = np.stack([_part(np.asarray(factor), cuts) for factor in factors])
    return Conversion(NumpyAdapter(source.dtype), NumpyAdapter(result.dtype), steps, factors)


def _array(
    name: str, cuts: list[list[Cut]], dtype: Any, task: Callable[..., Any], sources: list[Any]
) -> Any:
    numbers = itertools.product(*[range(len(row)) for row in cuts])
    keys = [(name, *number) for number in numbers]
    layer = {key: task(key, box) for key, box in zip(keys, itertools.product(*cuts), strict=True)}
    chunks = tuple(tuple(cut.axis.size for cut in row) for row in cuts)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(cuts), dtype))


@making_room
def gathered(job: Job) -> Any:
    plan, (x,), constant = job.plan, job.tracked, None
    conversion, dtype = job.conversion, job.result.dtype
    check_size(plan.result_shape, dtype.itemsize)
    if plan.joined:
        x = job.result.flatten(x) if x.ndim > 1 else x
        plan = rules.repeat(x.shape, (plan.axes[-1].copies,), (0,))
    if job.constant is not None:
        constant_strides(plan, job.constant)  # refuses a wrong shape now, and not in a task
        constant = np.array(job.constant, order="C")  # the caller may change it before it is used
    added, is_scalar = len(plan.axes) - x.ndim, x.ndim == 0
    chunks = ((1,),) * added + x.chunks
    table = None if job.counts is None else job.counts.values
    lengths = chunk_lengths(plan.axes, chunks, _budget(dtype))
    _check_chunk_count(plan.shape, lengths)
    cuts = [cut_axis(*row, table) for row in zip(plan.axes, chunks, lengths, strict=True)]
    backend, bare, source = registry.selected.get(), plan._replace(axes=()), x.name

    def task(key: Any, box: tuple[Cut, ...]) -> Any:
        numbers = itertools.product(*[[number for number, _ in cut.pieces] for cut in box])
        value = constant
        if value is not None and value.ndim and not plan.sided:
            value = _part(value, box)
        part = _conversion_part(conversion, box) if conversion else None
        window = _Window(bare, box, x.dtype, value, backend, is_scalar, part)
        return Task(key, window, *[TaskRef((source, *number[added:])) for number in numbers])

    converts = conversion and (repr(conversion.key), conversion.factors)
    token = tokenize(source, repr(plan), _as_stored(constant), table, lengths, backend, converts)
    return _array(f"tilefill-{plan.kernel.lower()}-{token}", cuts, dtype, task, [x])


@making_room
def filled(job: Job, chunks: Chunks) -> Any:
    """The result gets `chunks` if they add up to its shape."""
    plan, dtype = job.plan, job.source.dtype
    check_size(plan.shape, dtype.itemsize)
    value = np.array(job.source, order="C").reshape(plan.source_shape)
    if tuple(map(sum, chunks)) != plan.shape:
        chunks = tuple((size,) for size in plan.shape)
        if all(plan.shape):
            _check_chunk_count((math.prod(plan.shape),), [_budget(dtype)])
            sized = np.dtype(f"V{max(dtype.itemsize, 1)}")  # Dask will not size chunks of objects
            chunks = da.core.normalize_chunks("auto", plan.shape, dtype=sized)
    cuts = [_value_cuts(axis, sizes) for axis, sizes in zip(plan.axes, chunks, strict=True)]
    backend, bare = registry.selected.get(), plan._replace(axes=())

    def task(key: Any, box: tuple[Cut, ...]) -> Any:
        return Task(key, _Window(bare, box, dtype, None, backend), _part(value, box))

    token = tokenize(repr(plan), _as_stored(value), chunks, backend)
    return _array(f"tilefill-fill-{token}", cuts, dtype, task, [])


def _value_cuts(axis: Axis, sizes: tuple[int, ...]) -> list[Cut]:
    """Cuts whose source is just their own part of the value."""
    cuts = []
    for size, end in zip(sizes, itertools.accumulate(sizes), strict=True):
        local = axis._replace(size=size) if axis.length == 1 else Axis(IDENTITY, size, size)
        cuts.append(Cut(slice(end - size, end), local, ((0, slice(None)),), None))
    return cuts
