"""What `torch.nn.functional.pad` takes."""

from collections.abc import Sequence
from typing import Any

import torch

OWN_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def conditions_of_own_pad(x: torch.Tensor, flat: Sequence[int], mode: str) -> list[Any]:
    """For a mode that copies, and no negative width. If all hold, it pads and keeps the dtype."""
    count, shape = len(flat) // 2, x.shape
    if count > 3 or len(shape) - count not in (1, 2) or torch.is_autocast_enabled(x.device.type):
        return [False]
    conditions = [length > 0 for length in shape]
    if mode != "replicate":
        spare = int(mode == "reflect")
        conditions += [width + spare <= shape[-1 - i // 2] for i, width in enumerate(flat)]
    return conditions
