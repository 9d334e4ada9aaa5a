"""What a user's type checker makes of each call. This file is checked, and never run."""

from typing import Any, assert_type

import jax
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import tilefill
import tilefill.numpy
import tilefill.torch
from tilefill import Quantization, QuantizedArray, kernels

Floats = NDArray[np.float32]


def an_array_in_gives_that_type_out(
    floats: Floats, tensor: Tensor, immutable: jax.Array, quantized: QuantizedArray
) -> None:
    assert_type(tilefill.tile(floats, 2), Floats)
    assert_type(tilefill.tile(tensor, tensor.shape), Tensor)
    assert_type(tilefill.tile(immutable, [np.int64(2)]), jax.Array)
    assert_type(tilefill.tile(quantized, range(2)), QuantizedArray)
    assert_type(tilefill.expand(floats, (2, 3)), Floats)
    assert_type(tilefill.expand(torch.nn.Parameter(tensor), (2, 3)), Tensor)
    assert_type(tilefill.repeat(floats, ([1, 2], 3), axis=(0, 1)), Floats)
    assert_type(tilefill.repeat(tensor, tensor, 0), Tensor)
    assert_type(tilefill.pad(floats, ((1, 2), (3, 4)), constant_values=(5, 6)), Floats)
    assert_type(tilefill.pad(tensor, {0: (1, 2), 1: 3}, "reflect"), Tensor)
    assert_type(tilefill.pad(quantized, 1, value=0.5, out=None), QuantizedArray)
    assert_type(tilefill.copy(floats, order="F"), Floats)
    assert_type(tilefill.pad_to(tensor, (8, None), side=("left", "center")), Tensor)
    assert_type(tilefill.full_like(floats, 1, order="K"), Floats)
    assert_type(tilefill.zeros_like(quantized), QuantizedArray)
    assert_type(tilefill.ones_like(tensor), Tensor)
    assert_type(tilefill.pad_batch([floats, floats], side="left"), Floats)
    assert_type(tilefill.pad_batch([tensor], -1, shape=(None, 3), truncate=True), Tensor)


def another_dtype_keeps_only_the_library(floats: Floats, tensor: Tensor) -> None:
    assert_type(tilefill.zeros_like(floats, np.int8), NDArray[Any])
    assert_type(tilefill.full_like(tensor, 1, torch.int8), Tensor)
    assert_type(tilefill.copy(floats, np.float16, std=2), NDArray[Any])
    assert_type(tilefill.pad(tensor, 1, dtype=torch.float16, mean=(1, 2)), Tensor)
    assert_type(tilefill.zeros(2, like=floats), NDArray[Any])
    assert_type(tilefill.zeros(2, np.int8, like=floats, device="cpu"), NDArray[Any])
    assert_type(tilefill.ones(2, np.int8, like=tensor), Tensor)
    assert_type(tilefill.full(2, 1, like=tensor, device="cpu"), Tensor)
    assert_type(tilefill.pad_batch([floats], dtype=np.int8), NDArray[Any])


def the_default_is_numpy() -> None:
    assert_type(tilefill.full((2, 3), (1, 2, 3), np.uint8), NDArray[Any])
    assert_type(tilefill.zeros(2), NDArray[Any])
    assert_type(tilefill.ones([2], "f4"), NDArray[Any])
    assert_type(tilefill.tile([1, 2], 2), NDArray[Any])
    assert_type(tilefill.pad(range(3), 1), NDArray[Any])
    assert_type(tilefill.zeros_like([1.5]), NDArray[Any])
    assert_type(tilefill.pad_batch([[1], [2, 3]]), NDArray[Any])


def what_only_the_values_decide_is_left_open(wanted: bool, quantized: QuantizedArray) -> None:
    assert_type(tilefill.full(2, quantized), Any)
    assert_type(tilefill.zeros(2, torch.int8), Any)
    assert_type(tilefill.zeros(2, np.int8, quantization=Quantization(0.5, 0)), Any)
    assert_type(tilefill.pad_batch([[1]], dtype=torch.int8), Any)
    assert_type(tilefill.pad_batch([[1]], return_mask=wanted), Any)
    assert_type(tilefill.copy([1], torch.int8), Any)
    assert_type(tilefill.pad_batch([[1]], return_mask=True, mask_dtype=int), tuple[Any, Any])


def out_gives_its_own_type(floats: Floats, tensor: Tensor) -> None:
    assert_type(tilefill.fill(floats, 1), Floats)
    assert_type(tilefill.tile(floats, 2, out=tensor), Tensor)
    assert_type(tilefill.expand(tensor, 2, out=floats), Floats)
    assert_type(tilefill.repeat([1], 2, out=tensor), Tensor)
    assert_type(tilefill.pad(floats, 1, value=2, out=tensor), Tensor)
    assert_type(tilefill.pad_batch([floats], out=tensor), Tensor)


def a_mask_makes_a_pair(floats: Floats, tensor: Tensor) -> None:
    masked = tilefill.pad_batch([[1], [2, 3]], return_mask=True)
    assert_type(masked, tuple[NDArray[Any], NDArray[np.bool]])
    assert_type(tilefill.pad_batch([floats], return_mask=True)[1], NDArray[np.bool])
    assert_type(tilefill.pad_batch([tensor], return_mask=True), tuple[Tensor, Tensor])
    assert_type(tilefill.pad_batch([floats], return_mask=True, out=tensor), tuple[Tensor, Any])
    assert_type(tilefill.pad_batch([[1]], dtype=torch.int8, return_mask=True), tuple[Any, Any])


def ragged_rows_are_items(floats: Floats) -> None:
    ragged = tilefill.Ragged(floats, [0, 2])
    assert_type(ragged[[0]], tilefill.Ragged)
    assert_type(tilefill.pack(ragged[:1]), tilefill.Ragged)
    assert_type(tilefill.unpad(*tilefill.pad_batch(ragged, return_mask=True)), tilefill.Ragged)
    assert_type(tilefill.Collate({"ids": 0}, side="left")([{"ids": [1]}]), Any)


def like_gives_the_type(floats: Floats, tensor: Tensor) -> None:
    assert_type(tilefill.pad_batch([floats], mode="edge", like=Tensor), Tensor)
    assert_type(tilefill.pad_batch([[1]], like=tensor, return_mask=True), tuple[Tensor, Tensor])
    assert_type(tilefill.torch.shared(lambda _: tensor)([]), Tensor)


def wrappers_take_ordinary_calls(tensor: Tensor) -> None:
    torch.compile(tilefill.tile)(tensor, 2)
    torch.compile(tilefill.pad)(tensor, 1, "edge")
    torch.compile(tilefill.full)(2, 1.5)


def stand_ins_have_their_librarys_types(floats: Floats, tensor: Tensor) -> None:
    assert_type(tilefill.numpy.tile(floats, 2), Floats)
    assert_type(tilefill.torch.pad(tensor, (1, 1)), Tensor)
    assert_type(tilefill.zeros_like(tensor, shape=(2, 3), device="meta"), Tensor)


def kernels_are_typed(floats: Floats) -> None:
    kernel = kernels.configure("Tile", {"input": floats, "multiples": [2]})
    assert_type(kernel.window.split(2), list[kernels.Window])
    assert_type(kernel.output.shape, tuple[int, ...])


def mistakes_are_found(floats: Floats) -> None:
    """Strict mypy also reports an ignore that is not needed."""
    tilefill.pad(floats, 1, "replicate")  # type: ignore[call-overload]
    tilefill.pad(floats, 1, colour=3)  # type: ignore[call-overload]
    tilefill.pad_batch([floats], side="front")  # type: ignore[arg-type]
    tilefill.tile(floats, 1.5)  # type: ignore[call-overload]
    tilefill.fill([1], 0)  # type: ignore[type-var]
