"""Fill, tile, repeat, broadcast, pad and batch tensors at the speed of memory."""

import importlib
from typing import TYPE_CHECKING

from . import _moved as _moved
from ._api import (
    Collate,
    Ragged,
    copy,
    expand,
    fill,
    full,
    full_like,
    ones,
    ones_like,
    pack,
    pad,
    pad_batch,
    pad_to,
    repeat,
    tile,
    unpad,
    zeros,
    zeros_like,
)
from ._api.explain import explain
from ._api.threads import get_num_threads, set_num_threads
from ._libraries.quantized import QuantizedArray
from ._run.registry import use_backend
from ._run.resources import CacheInfo as CacheInfo
from ._run.resources import cache_info, empty_cache
from ._values.quantization import Quantization

if TYPE_CHECKING:
    from . import kernels
else:

    def __getattr__(name: str) -> object:
        # Most programs never use it, and it is a fifth of the time that the import takes.
        if name == "kernels":
            return importlib.import_module(".kernels", __name__)
        raise AttributeError(f"module 'tilefill' has no attribute {name!r}")


__version__ = "0.3.0"

__all__ = [
    "Collate",
    "Quantization",
    "QuantizedArray",
    "Ragged",
    "cache_info",
    "copy",
    "empty_cache",
    "expand",
    "explain",
    "fill",
    "full",
    "full_like",
    "get_num_threads",
    "kernels",
    "ones",
    "ones_like",
    "pack",
    "pad",
    "pad_batch",
    "pad_to",
    "repeat",
    "set_num_threads",
    "tile",
    "unpad",
    "use_backend",
    "zeros",
    "zeros_like",
]

for _name in {*__all__, "CacheInfo"} - {"kernels"}:  # so that pickles name no private module
    globals()[_name].__module__ = __name__
