"""Letterboxes, reflect-pads, upsamples and tiles photographs, checks the bytes, and draws them."""

import statistics
import sys
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from skimage import data

import tilefill

Transform = Callable[[np.ndarray], np.ndarray]

GREY = 114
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


def microseconds(calls: Sequence[Transform], image: np.ndarray) -> list[float]:
    """Medians, with the calls taking turns."""
    rounds = [[timeit.timeit(lambda c=c: c(image), number=10) for c in calls] for _ in range(9)]
    return [statistics.median(times) * 1e5 for times in zip(*rounds, strict=True)]


def main(picture: Path) -> None:
    photographs = {"astronaut": data.astronaut(), "coffee": data.coffee(), "cat": data.chelsea()}
    figure = Figure(figsize=(14, 9), layout="constrained")
    panels = iter(figure.subplots(len(photographs), len(JOBS)).flat)
    print(f"{'':22}{'tilefill':>12}{'NumPy':>12}   ({tilefill.get_num_threads()} threads)")
    for name, image in photographs.items():
        for job, calls in JOBS.items():
            result, expected = (call(image) for call in calls)
            if result.shape != expected.shape or result.tobytes() != expected.tobytes():
                sys.exit(f"{job} of {name} differs from NumPy")
            ours, numpys = microseconds(calls, image)
            print(
                f"{name:10}{job:12}{ours:9.0f} µs{numpys:9.0f} µs{numpys / ours:7.1f}x, same bytes"
            )
            panel = next(panels)
            panel.imshow(result)
            panel.set_title(f"{job} to {result.shape[:2]}: {numpys / ours:.1f}x NumPy", fontsize=10)
            panel.set_axis_off()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"The results are in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png"))
