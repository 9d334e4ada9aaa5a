"""Whole input stages, from raw data to model input, on one thread."""

import importlib.util
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import tilefill
from benchmarks.timing import Contender, Table, race, save

RUNS = 3
PEERS = ["by hand", "usual NumPy", "PyTorch", "OpenCV", "DALI"]
F32 = np.float32
MEAN, STD = np.array([123.675, 116.28, 103.53], F32), np.array([58.395, 57.12, 57.375], F32)
PLANAR_MEAN, PLANAR_STD = MEAN.reshape(3, 1, 1), STD.reshape(3, 1, 1)


class Job(NamedTuple):
    name: str
    ours: Contender
    # The first is the one to beat: the best plain NumPy, with a preallocated result, or OpenCV.
    peers: dict[str, Contender]


def _noise(shape: tuple[int, ...], dtype: Any, seed: int = 0) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype)


def letterbox(name: str, sizes: list[tuple[int, int]], side: int) -> Job:
    """uint8 HWC images, normalised and centred in a float32 NCHW batch."""
    import cv2
    import torch

    images = [_noise((*size, 3), np.uint8, seed) for seed, size in enumerate(sizes)]
    corners = [((side - height) // 2, (side - width) // 2) for height, width in sizes]
    borders = [
        (top, side - height - top, left, side - width - left)
        for (top, left), (height, width) in zip(corners, sizes, strict=True)
    ]
    reused = np.empty((len(images), 3, side, side), F32)

    def ours() -> np.ndarray:
        views = [image.transpose(2, 0, 1) for image in images]
        return tilefill.pad_batch(
            views, mean=PLANAR_MEAN, std=PLANAR_STD, axis=(1, 2), shape=side, side="center"
        )

    def by_hand() -> np.ndarray:
        for slot, image, (top, left) in zip(reused, images, corners, strict=True):
            bottom, right = top + image.shape[0], left + image.shape[1]
            slot[:, :top] = slot[:, bottom:] = 0
            slot[:, top:bottom, :left] = slot[:, top:bottom, right:] = 0
            for channel, plane in enumerate(slot[:, top:bottom, left:right]):
                np.subtract(image[..., channel], MEAN[channel], out=plane)
                np.divide(plane, STD[channel], out=plane)
        return reused

    def usual() -> np.ndarray:
        padded = [
            np.pad((image.astype(F32) - MEAN) / STD, (border[:2], border[2:], (0, 0)))
            for image, border in zip(images, borders, strict=True)
        ]
        return np.ascontiguousarray(np.stack(padded).transpose(0, 3, 1, 2))

    def with_torch() -> Any:
        mean, std = torch.from_numpy(PLANAR_MEAN), torch.from_numpy(PLANAR_STD)
        batch = torch.zeros(reused.shape)
        for slot, image, (top, left) in zip(batch, images, corners, strict=True):
            inside = slot[:, top : top + image.shape[0], left : left + image.shape[1]]
            inside.copy_(torch.from_numpy(image).permute(2, 0, 1)).sub_(mean).div_(std)
        return batch

    def with_opencv() -> np.ndarray:
        """Its border is the mean rounded to uint8, and it has one deviation for all channels."""
        colour = MEAN.round().tolist()
        padded = [
            cv2.copyMakeBorder(image, *border, cv2.BORDER_CONSTANT, value=colour)
            for image, border in zip(images, borders, strict=True)
        ]
        return cv2.dnn.blobFromImages(padded, 1 / float(STD.mean()), mean=MEAN.tolist())

    peers = {"by hand": by_hand, "usual NumPy": usual, "PyTorch": with_torch, "OpenCV": with_opencv}
    if importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"):
        peers["DALI"] = _with_dali(images, side)
    return Job(name, ours, peers)


def _with_dali(images: list[np.ndarray], side: int) -> Contender:
    from nvidia.dali import Pipeline, fn

    pipeline = Pipeline(
        len(images), 1, None, prefetch_queue_depth=1, exec_async=False, exec_pipelined=False
    )
    with pipeline:
        source = fn.external_source(lambda: images, layout="HWC", no_copy=True)
        options = {"mean": MEAN.tolist(), "std": STD.tolist(), "out_of_bounds_policy": "pad"}
        pipeline.set_outputs(fn.crop_mirror_normalize(source, crop=(side, side), **options))
    pipeline.build()
    return lambda: pipeline.run()[0].as_array()


def ragged(name: str, items: list[np.ndarray], dtype: Any, std: int | None = None) -> Job:
    """Vectors, cast or scaled into a batch that is padded on the right."""
    import torch

    longest = max(map(len, items))
    reused = np.empty((len(items), longest), dtype)

    def by_hand() -> np.ndarray:
        for row, item in zip(reused, items, strict=True):
            if std is None:
                row[: len(item)] = item
            else:
                np.divide(item, F32(std), out=row[: len(item)])
            row[len(item) :] = 0
        return reused

    def cleared_first() -> np.ndarray:
        reused.fill(0)
        for i, item in enumerate(items):
            reused[i, : len(item)] = item
        return reused

    def usual() -> np.ndarray:
        cast = [item.astype(dtype) if std is None else item.astype(dtype) / std for item in items]
        return np.stack([np.pad(item, (0, longest - len(item))) for item in cast])

    def with_torch() -> Any:
        batch = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, items)), True)
        return batch.long() if std is None else batch.float().div_(std)

    # Rows that are only cast are so short that a second assignment to each costs more than a fill.
    peers = {
        "by hand": by_hand if std else cleared_first,
        "usual NumPy": usual,
        "PyTorch": with_torch,
    }
    return Job(name, lambda: tilefill.pad_batch(items, dtype=dtype, std=std), peers)


def random_crops(name: str, count: int, side: int, margin: int) -> Job:
    """Each image is padded with black, cropped back to its size, and normalised into NCHW."""
    import torch

    images = _noise((count, side, side, 3), np.uint8)
    corners = np.random.default_rng(0).integers(0, 2 * margin + 1, (count, 2))
    widths = ((margin, margin), (margin, margin), (0, 0))
    padded = np.zeros((count, 3, side + 2 * margin, side + 2 * margin), np.uint8)
    reused = np.empty((count, 3, side, side), F32)

    def ours() -> np.ndarray:
        black = (0 - PLANAR_MEAN) / PLANAR_STD
        return tilefill.pad_batch(
            images.transpose(0, 3, 1, 2),
            black,
            mean=PLANAR_MEAN,
            std=PLANAR_STD,
            axis=(1, 2),
            shape=side,
            at=margin - corners,
        )

    def by_hand() -> np.ndarray:
        padded[..., margin:-margin, margin:-margin] = images.transpose(0, 3, 1, 2)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (2, 3))
        crops = windows[np.arange(count), :, corners[:, 0], corners[:, 1]]
        return np.divide(np.subtract(crops, PLANAR_MEAN, out=reused), PLANAR_STD, out=reused)

    def usual() -> np.ndarray:
        pairs = zip(images, corners.tolist(), strict=True)
        crops = [np.pad(image, widths)[y : y + side, x : x + side] for image, (y, x) in pairs]
        return np.stack([(crop.transpose(2, 0, 1) - PLANAR_MEAN) / PLANAR_STD for crop in crops])

    def with_torch() -> Any:
        batch = torch.nn.functional.pad(torch.from_numpy(images).permute(0, 3, 1, 2), (margin,) * 4)
        crops = [
            batch[i, :, y : y + side, x : x + side] for i, (y, x) in enumerate(corners.tolist())
        ]
        mean, std = torch.from_numpy(PLANAR_MEAN), torch.from_numpy(PLANAR_STD)
        return torch.stack(crops).float().sub_(mean).div_(std)

    return Job(name, ours, {"by hand": by_hand, "usual NumPy": usual, "PyTorch": with_torch})


def regroupings(height: int, width: int, channels: int) -> Iterator[Job]:
    import cv2
    import torch

    pixels = _noise((height, width, channels), np.uint8)
    planes = pixels.transpose(2, 0, 1).copy()
    rows = list(planes)
    for name, view, opencv in [
        ("HWC to CHW", pixels.transpose(2, 0, 1), lambda: cv2.split(pixels)),
        ("CHW to HWC", planes.transpose(1, 2, 0), lambda: cv2.merge(rows)),
    ]:
        peers: dict[str, Callable[[], Any]] = {"OpenCV": opencv, "usual NumPy": view.copy}
        peers["PyTorch"] = torch.from_numpy(view).contiguous
        yield Job(f"{name}, {pixels.shape}", lambda view=view: tilefill.copy(view), peers)


def jobs() -> Iterator[Job]:
    rng = np.random.default_rng(0)
    yield letterbox("16 images", [(480, 640)] * 16, 640)
    even_sizes = 2 * rng.integers(250, 500, (8, 2))  # DALI puts an odd pixel on the other side
    yield letterbox("8 images of mixed sizes", even_sizes.tolist(), 1000)
    yield letterbox("one image", [(480, 640)], 640)
    clips = [_noise((n,), np.int16) for n in rng.integers(32_000, 240_000, 16)]
    yield ragged("16 int16 clips to float32", clips, F32, std=32768)
    tokens = [_noise((n,), np.int32) for n in rng.integers(16, 512, 96)]
    yield ragged("96 int32 arrays to int64", tokens, np.int64)
    yield random_crops("256 CIFAR crops", 256, 32, 4)
    yield from regroupings(480, 640, 3)
    yield from regroupings(1080, 1920, 4)


def _check(job: Job) -> None:
    """NumPy must give our bytes. The others may multiply by a reciprocal, or only come close."""
    ours = job.ours()
    for name, call in job.peers.items():
        theirs = np.asarray(call())
        assert (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype), name
        slack = {"OpenCV": 0.05, "DALI": 1e-5}.get(name, 0)
        assert np.allclose(theirs, ours, rtol=0, atol=slack), f"{name} differs on {job.name}"


def run() -> None:
    import cv2

    cv2.setNumThreads(1)
    columns = "job", "tilefill", "plain fill", *PEERS, "x first peer", "over fill"
    table = Table("Whole jobs, on one thread (µs)", *columns)
    gains = {}
    for job in jobs():
        _check(job)
        result = job.ours()
        contenders = {
            "tilefill": job.ours,
            "plain fill": lambda r=result: tilefill.full(r.shape, 1, r.dtype),
        }
        runs = [race(contenders | job.peers, rounds=5) for _ in range(RUNS)]
        times = [
            statistics.median(each[name] for each in runs) if name in runs[0] else None
            for name in (*contenders, *PEERS)
        ]
        first = next(iter(job.peers))
        gains.setdefault(first, {})[job.name] = own = [
            each[first] / each["tilefill"] for each in runs
        ]
        cost = statistics.median(each["tilefill"] / each["plain fill"] for each in runs)
        table.row(job.name, *times, statistics.median(own), cost)
    save("jobs", gains["by hand"])
