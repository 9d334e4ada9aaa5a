"""Pads, upsamples and tiles photographs, and makes a normalised batch of them.

Each result is checked against NumPy, timed beside it, and drawn.
"""

import statistics
import sys
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from skimage import data

import tilefill

Transform = Callable[[Any], np.ndarray]

GREY = 114
MEAN = np.array([123.675, 116.28, 103.53], np.float32).reshape(3, 1, 1)
STD = np.array([58.395, 57.12, 57.375], np.float32).reshape(3, 1, 1)
BORDER = ((128, 128), (128, 128), (0, 0))


def letterbox_widths(image: np.ndarray, side: int = 640) -> list[tuple[int, int]]:
    margins = [side - length for length in image.shape[:2]]
    return [(margin // 2, margin - margin // 2) for margin in margins] + [(0, 0)]


JOBS: dict[str, tuple[Transform, Transform]] = {
    "letterbox": (
        lambda image: tilefill.pad(image, letterbox_widths(image), value=GREY),
        lambda image: np.pad(image, letterbox_widths(image), constant_values=GREY),
    ),
    "reflect pad": (
        lambda image: tilefill.pad(image, BORDER, "reflect"),
        lambda image: np.pad(image, BORDER, "reflect"),
    ),
    "upsample": (
        lambda image: tilefill.repeat(image, 3, axis=(0, 1)),
        lambda image: image.repeat(3, axis=1).repeat(3, axis=0),
    ),
    "tile": (
        lambda image: tilefill.tile(image, (3, 4, 1)),
        lambda image: np.tile(image, (3, 4, 1)),
    ),
}


def model_input(images: list[np.ndarray]) -> np.ndarray:
    """uint8 HWC images, normalised and letterboxed in a float32 NCHW batch."""
    views = [image.transpose(2, 0, 1) for image in images]
    return tilefill.pad_batch(views, mean=MEAN, std=STD, axis=(1, 2), shape=640, side="center")


def usual_model_input(images: list[np.ndarray]) -> np.ndarray:
    normalised = [(image.astype(np.float32) - MEAN.ravel()) / STD.ravel() for image in images]
    padded = [np.pad(image, letterbox_widths(image)) for image in normalised]
    return np.ascontiguousarray(np.stack(padded).transpose(0, 3, 1, 2))


def microseconds(calls: Sequence[Transform], image: Any) -> list[float]:
    """Medians, with the calls taking turns."""
    rounds = [[timeit.timeit(lambda c=c: c(image), number=10) for c in calls] for _ in range(9)]
    return [statistics.median(times) * 1e5 for times in zip(*rounds, strict=True)]


def compare(name: str, calls: Sequence[Transform], given: Any) -> tuple[np.ndarray, str]:
    """Our result, and a caption for it."""
    result, expected = (call(given) for call in calls)
    if result.shape != expected.shape or result.tobytes() != expected.tobytes():
        sys.exit(f"{name} differs from NumPy")
    ours, numpys = microseconds(calls, given)
    print(f"{name:26}{ours:9.0f} µs{numpys:9.0f} µs{numpys / ours:7.1f}x, same bytes")
    return result, f"{name}\n{result.shape}: {numpys / ours:.1f}x NumPy"


def main(picture: Path) -> None:
    photographs = {"astronaut": data.astronaut(), "coffee": data.coffee(), "cat": data.chelsea()}
    print(f"{'':26}{'tilefill':>12}{'NumPy':>12}   ({tilefill.get_num_threads()} threads)")
    rows = [
        [compare(f"{name}, {job}", calls, image) for job, calls in JOBS.items()]
        for name, image in photographs.items()
    ]
    calls = model_input, usual_model_input
    batch, caption = compare("all, as a model's input", calls, list(photographs.values()))
    for row, planes in zip(rows, batch, strict=True):
        row.append(
            (np.interp(planes.transpose(1, 2, 0), (batch.min(), batch.max()), (0, 1)), caption)
        )

    figure = Figure(figsize=(16, 9), layout="constrained")
    for panels, row in zip(figure.subplots(len(rows), len(rows[0])), rows, strict=True):
        for panel, (image, caption) in zip(panels, row, strict=True):
            panel.imshow(image)
            panel.set_title(caption, fontsize=10)
            panel.set_axis_off()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"The results are in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png"))
