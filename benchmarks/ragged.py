"""Batches from Arrow columns, dictionaries and lists, on one thread.

Every call takes the next of many random batches, so that it meets new shapes as in a loader.
"""

import itertools
import statistics
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import tilefill
from benchmarks.timing import Table, race

RUNS = 3
BATCHES = 2048
Step = Callable[[Any], Any]  # from one of the inputs to a batch


class Case(NamedTuple):
    name: str
    inputs: Sequence[Any]
    ours: Step
    peer: Step


def _in_turn(step: Step, inputs: Sequence[Any]) -> Callable[[], Any]:
    upcoming = itertools.cycle(inputs)
    return lambda: step(next(upcoming))


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, Mapping):
        return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in theirs)
    if isinstance(theirs, tuple):
        return all(map(_same, ours, theirs))
    return ours.dtype == theirs.dtype and np.array_equal(ours, theirs)


def report(title: str, peer: str, cases: Iterator[Case]) -> None:
    table = Table(f"{title} (µs)", "case", "tilefill", peer, "speed-up")
    for name, inputs, *steps in cases:
        assert _same(*[step(inputs[0]) for step in steps]), name
        contenders = {i: _in_turn(step, inputs) for i, step in enumerate(steps)}
        runs = [race(contenders, seconds=0.03) for _ in range(RUNS)]
        times = [statistics.median(each[i] for each in runs) for i in contenders]
        table.row(name, *times, statistics.median(each[1] / each[0] for each in runs))


def token_column(rows: int, longest: int, chunk_rows: int = 1000) -> Any:
    """int32 lists, in chunks as `datasets` writes them."""
    import pyarrow as pa

    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(longest // 32 + 1, longest + 1, rows).tolist()])
    values = rng.integers(0, 50_000, offsets[-1], np.int32)
    bounds = [offsets[first : first + chunk_rows + 1] for first in range(0, rows, chunk_rows)]
    return pa.chunked_array(
        [pa.ListArray.from_arrays(own - own[0], values[own[0] : own[-1]]) for own in bounds]
    )


def _indices(rows: int, size: int) -> list[np.ndarray]:
    return list(np.random.default_rng(1).integers(0, rows, (BATCHES, size)))


def from_column(name: str, column: Any, size: int) -> Case:
    ragged = tilefill.Ragged.from_arrow(column)
    values = [chunk.values.to_numpy() for chunk in column.chunks]
    offsets = [chunk.offsets.to_numpy() for chunk in column.chunks]
    firsts = np.cumsum([0, *map(len, column.chunks)])

    def by_hand(indices: np.ndarray) -> np.ndarray:
        chunks = np.searchsorted(firsts, indices, "right") - 1
        places = zip(chunks.tolist(), (indices - firsts[chunks]).tolist(), strict=True)
        rows = [values[chunk][offsets[chunk][i] : offsets[chunk][i + 1]] for chunk, i in places]
        return row_loop(rows, 0, np.int64)

    def ours(indices: np.ndarray) -> np.ndarray:
        return tilefill.pad_batch(ragged[indices], dtype=np.int64)

    return Case(name, _indices(len(column), size), ours, by_hand)


def row_loop(rows: Sequence[Any], value: Any, dtype: Any, shape: tuple[int, ...] = ()) -> Any:
    batch = np.full((len(rows), max(map(len, rows)), *shape), value, dtype)
    for i, row in enumerate(rows):
        batch[i, : len(row)] = row
    return batch


def columns() -> Iterator[Case]:
    for longest in (128, 256, 512):
        yield from_column(f"192 rows of up to {longest}", token_column(20_000, longest), 192)


def growth() -> None:
    table = Table(
        "192 random rows of up to 32, by the column's size", "rows", "µs", "over the first"
    )
    cases = {power: from_column("", token_column(10**power, 32), 192) for power in (4, 5, 6, 7)}
    contenders = {power: _in_turn(case.ours, case.inputs) for power, case in cases.items()}
    runs = [race(contenders, seconds=0.03) for _ in range(RUNS)]
    for power in cases:
        time = statistics.median(each[power] for each in runs)
        table.row(f"10^{power}", time, statistics.median(each[power] / each[4] for each in runs))


def collators() -> Iterator[Case]:
    import datasets
    import pyarrow as pa
    import torch
    from tokenizers import Tokenizer, models
    from transformers import DataCollatorForSeq2Seq, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({"<pad>": 0}, "<pad>"))
    theirs = DataCollatorForSeq2Seq(
        PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    )
    ours = tilefill.Collate(
        {"input_ids": 0, "labels": -100}, mask="attention_mask", dtype=torch.int64
    )
    for longest in (128, 512, 1024):
        ids = token_column(20_000, longest)
        dataset = datasets.Dataset(pa.table({"input_ids": ids, "labels": ids}))
        ragged = {k: tilefill.Ragged.from_arrow(dataset.data[k]) for k in dataset.column_names}
        batches = [indices.tolist() for indices in _indices(len(dataset), 64)]
        yield Case(
            f"fetch and collate 64 rows of up to {longest}",
            batches,
            lambda indices, ragged=ragged: ours({k: rows[indices] for k, rows in ragged.items()}),
            lambda indices, dataset=dataset: theirs(dataset.__getitems__(indices)),
        )
        samples = [dataset.__getitems__(indices) for indices in batches[:16]]
        yield Case(f"collate 64 dictionaries of up to {longest}", samples, ours, theirs)


def _patches_by_hand(views: list[np.ndarray]) -> np.ndarray:
    ends = np.cumsum([view.shape[0] * view.shape[1] for view in views])
    patches = np.empty((ends[-1], *views[0].shape[2:]), np.float32)
    for view, rows in zip(views, np.split(patches, ends[:-1]), strict=True):
        rows.reshape(view.shape)[...] = view
    patches /= 255
    return patches


def packing() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    column = token_column(20_000, 512).combine_chunks()
    values, offsets = column.values.to_numpy(), column.offsets.to_numpy()
    ragged = tilefill.Ragged(values, offsets)
    yield Case(
        "pack 192 rows of up to 512",
        _indices(len(ragged), 192),
        lambda indices: tilefill.pack(ragged[indices], dtype=np.int64).values,
        lambda indices: np.concatenate(
            [values[offsets[i] : offsets[i + 1]] for i in indices.tolist()], dtype=np.int64
        ),
    )
    images = [
        rng.integers(0, 256, (*size, 3), np.uint8) for size in 16 * rng.integers(10, 50, (32, 2))
    ]
    views = [im.reshape(len(im) // 16, 16, -1, 16, 3).transpose(0, 2, 4, 1, 3) for im in images]
    yield Case(
        "pack the patches of 8 images",
        [views[i : i + 8] for i in range(0, 32, 8)],
        lambda views: tilefill.pack(views, axis=(0, 1), std=255).values,
        _patches_by_hand,
    )
    clips = [
        [rng.random((80, n), np.float32) for n in rng.integers(500, 1500, 16)] for _ in range(8)
    ]
    yield Case(
        "reflect 16 spectrograms to 1500",
        clips,
        lambda clips: tilefill.pad_batch(clips, mode="reflect", axis=1, shape=1500),
        lambda clips: np.stack(
            [np.pad(x, ((0, 0), (0, 1500 - x.shape[1])), "reflect") for x in clips]
        ),
    )
    for name, shape in [("ids", (64, 512)), ("hidden states", (16, 512, 768))]:
        batch = rng.random(shape, np.float32)
        masks = [np.arange(512) < rng.integers(16, 513, (shape[0], 1)) for _ in range(64)]
        yield Case(
            f"unpad {name} {shape}",
            masks,
            lambda mask, batch=batch: tilefill.unpad(batch, mask).values,
            batch.__getitem__,
        )


def lists() -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def words(count: int) -> list[str]:
        return [f"w{number}" for number in rng.integers(0, 10**5, count)]

    def case(name: str, row: Callable[[int], Any], dtype: Any, value: Any, *shape: int) -> Case:
        return Case(
            name,
            [[row(count) for count in rng.integers(4, 40, 64)] for _ in range(16)],
            lambda rows: tilefill.pad_batch(rows, value, dtype=dtype),
            lambda rows: row_loop(rows, value, dtype, shape),
        )

    yield case("nested float lists", lambda n: rng.random((n, 4)).tolist(), np.float32, 0, 4)
    yield case("lists of np.float32", lambda n: list(rng.random(n, np.float32)), np.float32, 0)
    yield case("lists of np.int64 and int", lambda n: [*rng.integers(0, 9, n), 2], np.int64, 0)
    yield case("lists of strings to U8", words, "U8", "")
    yield case("lists of strings to StringDType", words, np.dtypes.StringDType(), "")
    yield case("lists of strings to objects", words, object, "")
    yield case("small object arrays", lambda n: np.array(words(n), object), object, "")


def run() -> None:
    report("Random rows of a chunked int32 column to int64", "by hand", columns())
    growth()
    column = token_column(10**5, 512)
    tracemalloc.start()
    tilefill.Ragged.from_arrow(column)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"\nfrom_arrow of {column.nbytes / 1e6:.0f} MB allocates {peak / 1e6:.1f} MB.")
    report("To ids, labels and mask", "transformers", collators())
    report("Packing, and a mode", "NumPy", packing())
    report("64 rows of 4 to 40 elements", "row loop", lists())
