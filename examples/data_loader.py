"""Photographs through a DataLoader with two workers: the usual PyTorch code, and tilefill's.

Each batch of the two is checked to be the same, byte for byte, and then both are timed. The
photographs ship with scikit-image. They are held decoded, so the time is that of the rest.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from skimage import data
from torch.utils.data import DataLoader, Dataset

import tilefill
from tilefill.torch import shared

SIDE, BATCH_SIZE = 224, 64
MEAN = torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).reshape(3, 1, 1)


class Crops(Dataset):
    """Random crops as uint8 views with the channels first, each with its photograph's number."""

    def __init__(self, batches: int) -> None:
        self.photographs = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
        self.corners = np.random.default_rng(0).random((batches * BATCH_SIZE, 2)).tolist()

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        label = index % len(self.photographs)
        image, (down, across) = self.photographs[label], self.corners[index]
        top, left = int(down * (image.shape[0] - SIDE)), int(across * (image.shape[1] - SIDE))
        return image[top : top + SIDE, left : left + SIDE].transpose(2, 0, 1), label


class NormalisedCrops(Crops):
    """As usual, each is converted and normalised by itself."""

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image, label = super().__getitem__(index)
        planes = torch.from_numpy(image).contiguous().float()
        return planes.mul_(1 / 255).sub_(MEAN).div_(STD), label


def batches_each_second(loader: DataLoader) -> float:
    start = time.perf_counter()
    for images, _ in loader:
        images.numpy().reshape(-1)[::1024].max()  # reads every page, as a model would
    return len(loader) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=40, help="in an epoch")
    batches = parser.parse_args().batches

    options = {"batch_size": BATCH_SIZE, "num_workers": 2, "persistent_workers": True}
    usual = DataLoader(NormalisedCrops(batches), **options)
    collate = tilefill.Collate({0: {"scale": 1 / 255, "mean": MEAN, "std": STD}}, like=torch.Tensor)
    ours = DataLoader(Crops(batches), collate_fn=shared(collate), **options)

    for expected, batch in zip(usual, ours, strict=True):
        torch.testing.assert_close(list(batch), expected, rtol=0, atol=0)
    print(f"All {batches} batches of {tuple(batch[0].shape)} are the same from both loaders")
    rounds = [[batches_each_second(loader) for loader in (usual, ours)] for _ in range(3)]
    slow, quick = map(statistics.median, zip(*rounds, strict=True))
    print(f"Batches each second: usual {slow:.0f}, tilefill {quick:.0f}: {quick / slow:.1f}x")


if __name__ == "__main__":
    main()
