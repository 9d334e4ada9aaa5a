"""The `pixel_values` of Qwen2-VL and SigLIP 2, checked against transformers' image processors.

Needs transformers and scikit-image. The processors have their default settings.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from skimage import data
from transformers import Qwen2VLImageProcessorPil, Siglip2ImageProcessorPil

import tilefill

QWEN, SIGLIP = Qwen2VLImageProcessorPil(), Siglip2ImageProcessorPil()


def qwen_patches(images: list[np.ndarray]) -> np.ndarray:
    """Patches of 14 x 14 in blocks of 2 x 2. A still image counts as two frames."""
    mean, std = (np.reshape(values, (3, 1, 1, 1)) for values in (QWEN.image_mean, QWEN.image_std))
    views = []
    for image in images:
        high, wide = image.shape[0] // 28, image.shape[1] // 28
        view = image.reshape(high, 2, 14, wide, 2, 14, 3, 1).transpose(0, 3, 1, 4, 6, 7, 2, 5)
        views.append(np.broadcast_to(view, (high, wide, 2, 2, 3, 2, 14, 14)))
    patches = tilefill.pack(views, axis=(0, 1, 2, 3), scale=1 / 255, mean=mean, std=std)
    return patches.values.reshape(-1, 3 * 2 * 14 * 14)


def siglip_patches(images: list[np.ndarray]) -> np.ndarray:
    """Patches of 16 x 16 with the channels last, padded to 256 for each image."""
    mean, std = SIGLIP.image_mean, SIGLIP.image_std
    pixel_values = np.empty((len(images), 256, 16 * 16 * 3), np.float32)
    for image, rows in zip(images, pixel_values, strict=True):
        high, wide = image.shape[0] // 16, image.shape[1] // 16
        view = image.reshape(high, 16, wide, 16, 3).transpose(0, 2, 1, 3, 4)
        used, unused = rows[: high * wide], rows[high * wide :]
        tilefill.copy(view, scale=1 / 255, mean=mean, std=std, out=used.reshape(view.shape))
        tilefill.fill(unused, 0)
    return pixel_values


class Recipe(NamedTuple):
    name: str
    patches: Callable[[list[np.ndarray]], np.ndarray]
    processor: Any
    images: list[np.ndarray]  # at the sizes that the processor chooses
    expected: np.ndarray  # what the processor makes of the photographs, resizing included


def recipes() -> Iterator[Recipe]:
    photographs = [data.astronaut(), data.coffee(), data.chelsea()]
    qwen, siglip = (each(photographs, return_tensors="np") for each in (QWEN, SIGLIP))
    for name, patches, processor, output, sizes in [
        ("Qwen2-VL", qwen_patches, QWEN, qwen, 14 * qwen.image_grid_thw[:, 1:]),
        ("SigLIP 2", siglip_patches, SIGLIP, siglip, 16 * siglip.spatial_shapes),
    ]:
        images = [
            np.asarray(Image.fromarray(photograph).resize((width, height), processor.resample))
            for photograph, (height, width) in zip(photographs, sizes.tolist(), strict=True)
        ]
        yield Recipe(name, patches, processor, images, output.pixel_values)


def main() -> None:
    for recipe in recipes():
        pixel_values = recipe.patches(recipe.images)
        np.testing.assert_allclose(pixel_values, recipe.expected, 0, 1e-6, strict=True)
        error = abs(pixel_values - recipe.expected).max()
        print(f"{recipe.name}: {pixel_values.shape}, which differ by {error:.1e} at most")
    print("Both match their processors")


if __name__ == "__main__":
    main()
