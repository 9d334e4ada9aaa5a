"""What a model server pays for each request: small batches whose shapes change on every call."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import tilefill
from benchmarks.ragged import Case, report

INPUTS = 256
MEAN, STD = np.float32([[[125]], [[123]], [[114]]]), np.float32([[[63]], [[62]], [[67]]])
rng = np.random.default_rng(0)


def _batches(count: int, dtype: Any = np.int64, longest: int = 100) -> list[list[np.ndarray]]:
    return [
        [rng.integers(0, 50_000, length, dtype) for length in rng.integers(1, longest + 1, count)]
        for _ in range(INPUTS)
    ]


def _loop(rows: list[Any], dtype: Any = np.int64) -> np.ndarray:
    batch = np.zeros((len(rows), max(map(len, rows))), dtype)
    for i, row in enumerate(rows):
        batch[i, : len(row)] = row
    return batch


def _loop_with_mask(rows: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    shape = len(rows), max(map(len, rows))
    batch, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for i, row in enumerate(rows):
        length = len(row)
        batch[i, :length], mask[i, :length] = row, True
    return batch, mask


def padding() -> Iterator[Case]:
    import torch
    from torch.nn.utils.rnn import pad_sequence

    def with_mask(rows: list[Any]) -> Any:
        batch = pad_sequence(rows, batch_first=True)
        return batch, torch.arange(batch.shape[1]) < torch.tensor([[len(row)] for row in rows])

    kinds: dict[str, tuple[Any, ...]] = {
        "arrays": (np.asarray, np.int64, _loop, _loop_with_mask, _loop),
        "lists": (
            np.ndarray.tolist,
            np.int32,
            _loop,
            _loop_with_mask,
            lambda x: _loop(x, np.int32),
        ),
        "tensors": (
            torch.from_numpy,
            torch.int64,
            lambda rows: pad_sequence(rows, batch_first=True),
            with_mask,
            lambda rows: pad_sequence(rows, batch_first=True).long(),
        ),
    }
    for kind, (wrap, dtype, plain, masked, cast) in kinds.items():
        for count in (1, 3, 6, 12, 32):
            wide, narrow = (
                [list(map(wrap, rows)) for rows in _batches(count, own)]
                for own in (np.int64, np.int32)
            )
            name = f"{count} {kind}"
            yield Case(name, wide, tilefill.pad_batch, plain)
            yield Case(
                f"{name}, mask", wide, lambda x: tilefill.pad_batch(x, return_mask=True), masked
            )
            yield Case(
                f"{name}, cast", narrow, lambda x, to=dtype: tilefill.pad_batch(x, dtype=to), cast
            )


def _with_offsets(step: Callable[..., tilefill.Ragged]) -> Callable[[Any], Any]:
    def call(arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        ragged = step(*arguments)
        return ragged.values, ragged.offsets

    return call


def _offsets(lengths: Any) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])  # as cumsum, with less Python around it
    return offsets


def _normalised(image: np.ndarray) -> np.ndarray:
    planes = image.transpose(2, 0, 1).astype(np.float32, order="C")
    planes -= MEAN
    planes /= STD
    return planes


def _on_canvas(matrix: np.ndarray) -> np.ndarray:
    canvas = np.zeros((16, 16), matrix.dtype)
    canvas[: matrix.shape[0], : matrix.shape[1]] = matrix
    return canvas


def collated_by_hand(samples: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    shape = len(samples), max([len(sample["ids"]) for sample in samples])
    ids, labels = np.zeros(shape, np.int64), np.full(shape, -100)
    mask = np.zeros(shape, np.int64)
    for i, sample in enumerate(samples):
        length = len(sample["ids"])
        ids[i, :length], labels[i, :length], mask[i, :length] = sample["ids"], sample["labels"], 1
    classes = np.array([sample["class"] for sample in samples])
    return {"ids": ids, "labels": labels, "class": classes, "mask": mask}


def others() -> Iterator[Case]:
    yield Case(
        "pack 12 rows",
        [(rows,) for rows in _batches(12)],
        _with_offsets(tilefill.pack),
        lambda given: (np.concatenate(given[0]), _offsets(list(map(len, given[0])))),
    )
    yield Case(
        "unpad 12 rows",
        list(map(_loop_with_mask, _batches(12))),
        _with_offsets(tilefill.unpad),
        lambda given: (given[0][given[1]], _offsets(given[1].sum(axis=1))),
    )
    yield Case(
        "normalise about 32 x 32 x 3",
        [rng.integers(0, 256, (*rng.integers(28, 37, 2), 3), np.uint8) for _ in range(INPUTS)],
        lambda image: tilefill.copy(image.transpose(2, 0, 1), mean=MEAN, std=STD),
        _normalised,
    )
    yield Case(
        "pad_to (16, 16)",
        [rng.random(rng.integers(1, 17, 2), np.float32) for _ in range(INPUTS)],
        lambda matrix: tilefill.pad_to(matrix, (16, 16)),
        _on_canvas,
    )
    yield Case(
        "96 int32 arrays to int64",
        _batches(96, np.int32, 512),
        lambda rows: tilefill.pad_batch(rows, dtype=np.int64),
        _loop,
    )
    yield Case(
        "Collate 8 samples",
        [[{"ids": x, "labels": x + 1, "class": len(x)} for x in rows] for rows in _batches(8)],
        tilefill.Collate({"ids": 0, "labels": -100}, mask="mask"),
        collated_by_hand,
    )


def run() -> None:
    report("pad_batch of rows of up to 100 tokens", "plain code", padding())
    report("Other small steps", "by hand", others())
