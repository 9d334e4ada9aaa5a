"""DETR's input stage after resizing, in one call, checked against transformers' image processor.

Needs transformers and scikit-image, and downloads the processor's settings.
"""

import statistics
import timeit
from typing import Any

import numpy as np
from PIL import Image
from skimage import data
from transformers import DetrImageProcessorPil

import tilefill

processor = DetrImageProcessorPil.from_pretrained("facebook/detr-resnet-50")


def resized(photograph: np.ndarray) -> np.ndarray:
    """To the size that the processor chooses."""
    only_resize = {"do_rescale": False, "do_normalize": False, "do_pad": False}
    _, height, width = processor(photograph, **only_resize).pixel_values[0].shape
    return np.asarray(Image.fromarray(photograph).resize((width, height), processor.resample))


def model_input(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return tilefill.pad_batch(
        [image.transpose(2, 0, 1) for image in images],
        scale=processor.rescale_factor,
        mean=np.reshape(processor.image_mean, (3, 1, 1)),
        std=np.reshape(processor.image_std, (3, 1, 1)),
        axis=(1, 2),
        return_mask=True,
        mask_dtype=np.int64,
    )


def with_processor(images: list[np.ndarray]) -> Any:
    return processor(images, do_resize=False, return_tensors="np")


def main() -> None:
    photographs = [data.astronaut(), data.coffee(), data.chelsea(), data.coffee()[:, :300]]
    images = [resized(photograph) for photograph in photographs]
    pixel_values, pixel_mask = model_input(images)
    expected = processor(photographs, return_tensors="np")
    np.testing.assert_allclose(pixel_values, expected.pixel_values, 0, 1e-6, strict=True)
    np.testing.assert_array_equal(pixel_mask, expected.pixel_mask, strict=True)
    error = abs(pixel_values - expected.pixel_values).max()
    print(f"{pixel_values.shape}: pixels differ by {error:.1e} at most, and the masks are equal")

    calls = model_input, with_processor
    rounds = [[timeit.timeit(lambda c=c: c(images), number=1) for c in calls] for _ in range(7)]
    ours, theirs = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"After resizing: tilefill {ours:.1f} ms, the processor {theirs:.1f} ms")


if __name__ == "__main__":
    main()
