"""Batches that reach the loop from a real DataLoader, and the memory that its processes take."""

import io
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, default_collate

import tilefill
from benchmarks.timing import Table
from tilefill.torch import shared

MEAN = torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).reshape(3, 1, 1)
PIXELS = {"std": 255 * STD, "mean": 255 * MEAN}
ROUNDS = 5


class Samples(Dataset):
    """Goes round and round a few stored samples, and gives what `read` makes of each."""

    def __init__(self, stored: list[Any], read: Callable[[Any], Any], length: int) -> None:
        self.stored, self.read, self.length = stored, read, length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.read(self.stored[index % len(self.stored)])


class Way(NamedTuple):
    read: Callable[[Any], Any]  # in the dataset
    collate: Callable[[list[Any]], Any]


class Case(NamedTuple):
    name: str
    stored: list[Any]
    size: int  # of a batch
    batches: int  # in an epoch
    usual: Way
    ours: Way

    def loader(self, way: Way, workers: int = 2) -> DataLoader:
        samples = Samples(self.stored, way.read, self.size * self.batches)
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        return DataLoader(samples, self.size, collate_fn=way.collate, **options)


def normalised(image: np.ndarray) -> Tensor:
    planes = torch.from_numpy(image).permute(2, 0, 1).contiguous().float()
    return planes.sub_(PIXELS["mean"]).div_(PIXELS["std"])


def classification(
    name: str, stored: list[Any], decode: Callable[[Any], Any], batches: int
) -> Case:
    labelled = [(image, i % 10) for i, image in enumerate(stored)]
    usual = Way(lambda pair: (normalised(decode(pair[0])), pair[1]), default_collate)
    collate = tilefill.Collate({0: PIXELS}, like=torch.Tensor)
    ours = Way(lambda pair: (decode(pair[0]).transpose(2, 0, 1), pair[1]), collate)
    return Case(name, labelled, 64, batches, usual, ours)


def images() -> Case:
    stored = list(np.random.default_rng(0).integers(0, 256, (512, 224, 224, 3), np.uint8))
    return classification("64 images of 224 x 224", stored, lambda image: image, 60)


def jpegs() -> Case:
    """Photographs at ImageNet's usual size, cropped and resized as for evaluation."""
    from skimage import data

    files = []
    for name in ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry"):
        photograph = Image.fromarray(getattr(data, name)()).resize((500, 375))
        photograph.save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())

    def decode(file: bytes) -> np.ndarray:
        image = Image.open(io.BytesIO(file))
        return np.array(image.resize((224, 224), Image.Resampling.BILINEAR, (86, 23, 414, 351)))

    return classification("64 JPEGs, decoded and resized", files, decode, 16)


def detection() -> Case:
    rng = np.random.default_rng(0)
    stored = [
        (rng.integers(0, 256, (*size, 3), np.uint8), rng.random((rng.integers(20), 4), np.float32))
        for size in rng.integers((400, 480), (721, 801), (97, 2))
    ]

    def usual(samples: list[Any]) -> Any:
        height, width = (max(image.shape[axis] for image, _ in samples) for axis in (1, 2))
        batch = torch.zeros(len(samples), 3, height, width)
        mask = torch.zeros(len(samples), height, width, dtype=torch.bool)
        for slot, marks, (image, _) in zip(batch, mask, samples, strict=True):
            slot[:, : image.shape[1], : image.shape[2]] = image
            marks[: image.shape[1], : image.shape[2]] = True
        return (batch, mask), pad_sequence([boxes for _, boxes in samples], True, -1)

    fields = {0: {**PIXELS, "axis": (1, 2), "return_mask": True}, 1: -1}
    return Case(
        "8 detection images, mask, boxes",
        stored,
        8,
        60,
        Way(lambda pair: (normalised(pair[0]), torch.from_numpy(pair[1])), usual),
        Way(
            lambda pair: (pair[0].transpose(2, 0, 1), pair[1]),
            tilefill.Collate(fields, like=torch.Tensor),
        ),
    )


def tokens() -> Case:
    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 50_000, n) for n in rng.integers(16, 513, 4001)]

    def usual(samples: list[Any]) -> Any:
        ids, labels = ([torch.from_numpy(s[key]) for s in samples] for key in ("ids", "labels"))
        padded = pad_sequence(ids, True)
        lengths = torch.tensor([len(row) for row in ids])
        mask = (torch.arange(padded.shape[1]) < lengths[:, None]).long()
        return {"ids": padded, "labels": pad_sequence(labels, True, -100), "mask": mask}

    ours = tilefill.Collate({"ids": 0, "labels": -100}, mask="mask", like=torch.Tensor)
    stored = [{"ids": row, "labels": row + 1} for row in rows]
    return Case("64 rows of up to 512 tokens", stored, 64, 600, Way(dict, usual), Way(dict, ours))


def tensors_in(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    else:
        for entry in batch.values() if isinstance(batch, dict) else batch:
            yield from tensors_in(entry)


def touch(batch: Any) -> None:
    """Reads every page, so that faults which a loader leaves to the loop are counted."""
    for tensor in tensors_in(batch):
        tensor.numpy().reshape(-1)[:: 4096 // tensor.itemsize].max(initial=0)


def milliseconds_each(loader: DataLoader) -> float:
    start = time.perf_counter()
    for batch in loader:
        touch(batch)
    return (time.perf_counter() - start) * 1e3 / len(loader)


def with_shared(way: Way) -> Way:
    return way._replace(collate=shared(way.collate))


def megabytes_in_use() -> float:
    """The private memory of this process and its workers, and all the shared memory that there is.
    A batch that is on its way is mapped by no process, and so shows only in the latter."""
    pids = ["self", *[child.pid for child in multiprocessing.active_children()]]
    pages = [(f"/proc/{pid}/smaps_rollup", "Pss_Anon") for pid in pids]
    found = [
        re.search(rf"^{name}: *(\d+)", Path(path).read_text(), re.MULTILINE)
        for path, name in [*pages, ("/proc/meminfo", "Shmem")]
    ]
    return sum(int(match[1]) for match in found) * 1024 / 1e6


def peak_megabytes(make_case: Callable[[], Case], is_ours: bool, step: float) -> float:
    """What a loader adds, at most, while the loop takes `step` seconds for each batch."""
    multiprocessing.set_start_method("fork", force=True)
    case = make_case()
    case = case._replace(batches=24)
    loader = case.loader(with_shared(case.ours) if is_ours else case.usual)
    before, peak = megabytes_in_use(), 0.0
    for _ in range(2):
        for batch in loader:
            touch(batch)
            peak = max(peak, megabytes_in_use())
            time.sleep(step)
    return peak - before


def in_new_process(*arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(peak_megabytes, *arguments).result()


def speed() -> None:
    multiprocessing.set_start_method("fork", force=True)
    columns = "usual", "Collate", "with shared", "x usual", "usual, no workers", "Collate, none"
    table = Table("A loader with two workers (ms for each batch)", "batch", *columns)
    for make_case in (images, detection, tokens, jpegs):
        case = make_case()
        loaders = [case.loader(way) for way in (case.usual, case.ours, with_shared(case.ours))]
        loaders += [case.loader(way, workers=0) for way in (case.usual, case.ours)]
        for batches in zip(*loaders, strict=True):  # also the warm-up epoch
            expected, *others = [list(tensors_in(batch)) for batch in batches]
            torch.testing.assert_close(others, [expected] * len(others), rtol=0, atol=0)
        del batches, expected, others
        rounds = [list(map(milliseconds_each, loaders)) for _ in range(ROUNDS)]
        usual, plain, ours, *alone = map(statistics.median, zip(*rounds, strict=True))
        table.row(case.name, usual, plain, ours, usual / ours, *alone)


def memory() -> None:
    columns = "usual", "with shared", "usual, busy loop", "with shared, busy loop"
    table = Table("The most memory that a loader adds (MB)", "batch", *columns)
    for make_case in (images, detection, tokens):
        ways = [(is_ours, step) for step in (0, 0.05) for is_ours in (False, True)]
        table.row(make_case().name, *[in_new_process(make_case, *way) for way in ways])


def run() -> None:
    speed()
    memory()
