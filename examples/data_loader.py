"""Collates real text and photographs in a DataLoader, with PyTorch alone and with pad_batch.

The text is Python's own reference manual; the photographs ship with scikit-image.
"""

import argparse
import statistics
import time
from collections.abc import Iterable
from pydoc_data.topics import topics

import numpy as np
import torch
from skimage import data
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import tilefill


def paragraphs() -> list[list[int]]:
    """As a byte-level tokenizer gives them: lists of ints."""
    texts = [text for topic in topics.values() for text in topic.split("\n\n")]
    return [list(text.encode())[:1024] for text in texts if len(text) > 40] * 8


def crops() -> list[torch.Tensor]:
    rng = np.random.default_rng(0)
    photographs = [data.astronaut(), data.coffee(), data.chelsea()]
    tensors = [torch.from_numpy(image).permute(2, 0, 1).contiguous() / 255 for image in photographs]
    return [tensors[i % 3][:, rng.integers(150) :, rng.integers(150) :] for i in range(512)]


def text_with_torch(rows: list[list[int]]) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)


def text_with_tilefill(rows: list[list[int]]) -> torch.Tensor:
    return tilefill.pad_batch(rows, dtype=torch.int64)


def images_with_torch(images: list[torch.Tensor]) -> torch.Tensor:
    height, width = (-(-max(image.shape[axis] for image in images) // 32) * 32 for axis in (1, 2))
    batch = torch.zeros(len(images), 3, height, width)
    for slot, image in zip(batch, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return batch


def images_with_tilefill(images: list[torch.Tensor]) -> torch.Tensor:
    return tilefill.pad_batch(images, multiple_of=(1, 32, 32))


def epoch_seconds(loader: Iterable[torch.Tensor]) -> float:
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    epochs = parser.parse_args().epochs
    for name, dataset, size, collates in [
        ("text", paragraphs(), 256, (text_with_torch, text_with_tilefill)),
        ("images", crops(), 16, (images_with_torch, images_with_tilefill)),
    ]:
        torch.testing.assert_close(
            *[collate(dataset[:size]) for collate in collates], rtol=0, atol=0
        )
        for workers in (0, 2):
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            loaders = [
                DataLoader(dataset, size, collate_fn=collate, **options) for collate in collates
            ]
            rounds = [[epoch_seconds(loader) for loader in loaders] for _ in range(epochs)]
            theirs, ours = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
            print(
                f"{name}, {workers} workers: {theirs:.0f} ms an epoch with PyTorch, {ours:.0f} ms "
                f"with tilefill: {theirs / ours:.1f}x"
            )


if __name__ == "__main__":
    main()
