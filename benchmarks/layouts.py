"""Images that change their layout or their type, on one thread, beside the usual way to do it."""

import functools
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import tilefill
from benchmarks.jobs import F32, MEAN, STD
from benchmarks.timing import Contender, Table, race
from benchmarks.workloads import noise

RUNS = 3
SIZES = [(480, 640), (720, 1001), (1024, 1024)]


class Layout(NamedTuple):
    name: str
    ours: Contender
    peer: str
    theirs: Contender
    slack: float = 0  # for a peer that rounds in another way


def _copy_of(view: Any, **options: Any) -> Contender:
    return functools.partial(tilefill.copy, view, **options)


def patches(height: int, width: int) -> Iterator[Layout]:
    """By hand, the factors are first broadcast to a whole patch, and the result is reused."""

    def layout(name: str, view: np.ndarray, channel: tuple[int, ...], patch_rank: int) -> Layout:
        mean, std = MEAN.reshape(channel), STD.reshape(channel)
        means, stds = (np.broadcast_to(x, view.shape[-patch_rank:]).copy() for x in (mean, std))
        reused = np.empty(view.shape, F32)

        def by_hand() -> np.ndarray:
            return np.divide(np.subtract(view.copy(), means, out=reused), stds, out=reused)

        return Layout(name, _copy_of(view, mean=mean, std=std), "by hand", by_hand)

    high, wide = height // 28, width // 28
    view = noise((high, 2, 14, wide, 2, 14, 3, 1), np.uint8).transpose(0, 3, 1, 4, 6, 7, 2, 5)
    frames = np.broadcast_to(view, (high, wide, 2, 2, 3, 2, 14, 14))
    yield layout("Qwen2-VL patches", frames, (3, 1, 1, 1), 4)
    view = noise((height // 16, 16, width // 16, 16, 3), np.uint8).transpose(0, 2, 1, 3, 4)
    yield layout("SigLIP 2 patches", view, (3,), 3)


def pixels(height: int, width: int) -> Iterator[Layout]:
    import cv2

    image = noise((height, width, 3), np.uint8)
    planes = image.transpose(2, 0, 1).copy()
    for name, view, function, arguments in [
        ("BGR to RGB", image[..., ::-1], cv2.cvtColor, (image, cv2.COLOR_BGR2RGB)),
        ("mirror", image[:, ::-1], cv2.flip, (image, 1)),
        ("upside down", image[::-1], cv2.flip, (image, 0)),
        ("both flips", image[::-1, ::-1], cv2.flip, (image, -1)),
        ("rot90", np.rot90(image), cv2.rotate, (image, cv2.ROTATE_90_COUNTERCLOCKWISE)),
        ("HWC to CHW", image.transpose(2, 0, 1), cv2.split, (image,)),
        ("CHW to HWC", planes.transpose(1, 2, 0), cv2.merge, (list(planes),)),
    ]:
        yield Layout(name, _copy_of(view), "OpenCV", functools.partial(function, *arguments))
    yield Layout(
        "reflect pad",
        lambda: tilefill.pad(image, ((32, 32), (32, 32), (0, 0)), "reflect"),
        "OpenCV",
        lambda: cv2.copyMakeBorder(image, 32, 32, 32, 32, cv2.BORDER_REFLECT_101),
    )


def casts(height: int, width: int) -> Iterator[Layout]:
    import torch

    reals = torch.from_numpy(np.random.default_rng(0).standard_normal((height, width, 3), F32))
    for name, dtype in {"bfloat16": torch.bfloat16, "float16": torch.float16}.items():
        theirs = functools.partial(reals.to, dtype)
        yield Layout(f"float32 to {name}", _copy_of(reals, dtype=dtype), "PyTorch", theirs)
    wide = noise((height, width), np.int64)
    ours, theirs = _copy_of(wide, dtype=np.int32), functools.partial(wide.astype, np.int32)
    yield Layout("checked int64 to int32", ours, "astype", theirs)


def counts(height: int, width: int) -> Iterator[Layout]:
    """A count for each pixel. As int64, they are up to four times the size of the result."""
    each = np.random.default_rng(0).integers(0, 5, height * width)
    for dtype in ("uint8", "int16"):
        x = noise(height * width, dtype)
        ours, theirs = (functools.partial(f, x, each) for f in (tilefill.repeat, np.repeat))
        yield Layout(f"repeat {dtype} by counts of 0 to 4", ours, "NumPy", theirs)


def photographs() -> Iterator[Layout]:
    from examples.patches import recipes

    for name, patches, processor, images, _ in recipes():

        def theirs(processor: Any = processor, images: Any = images) -> np.ndarray:
            return processor(images, do_resize=False, return_tensors="np").pixel_values

        yield Layout(name, functools.partial(patches, images), "processor", theirs, 1e-6)


def _as_numpy(result: Any) -> np.ndarray:
    return result.float().numpy() if hasattr(result, "float") else np.asarray(result)


def measure(layout: Layout) -> list[float]:
    """Our time, the peer's, the speed-up, and our time over that of a plain fill."""
    result = layout.ours()
    ours, theirs = _as_numpy(result), _as_numpy(layout.theirs())
    np.testing.assert_allclose(ours, theirs, 0, layout.slack, err_msg=layout.name, strict=True)
    fill = functools.partial(tilefill.full, result.nbytes, 7, np.dtype(np.uint8))
    contenders = {"ours": layout.ours, "theirs": layout.theirs, "fill": fill}
    runs = [race(contenders, rounds=5, seconds=0.005).values() for _ in range(RUNS)]
    rows = [(ours, theirs, theirs / ours, ours / fill) for ours, theirs, fill in runs]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def run() -> None:
    import cv2

    cv2.setNumThreads(1)
    groups = {
        f"{height} x {width} pixels": [
            layout for kind in (patches, pixels, casts, counts) for layout in kind(height, width)
        ]
        for height, width in SIZES
    }
    for title, layouts in {**groups, "three resized photographs": photographs()}.items():
        table = Table(f"{title} (µs)", "call", "peer", "tilefill", "theirs", "x peer", "over fill")
        for layout in layouts:
            table.row(layout.name, layout.peer, *measure(layout))
