"""Fill, tile, repeat, broadcast, pad and batch tensors at the speed of memory."""

import importlib
from typing import TYPE_CHECKING

from . import _backends as _backends  # registers the built-in kernels
from ._arrays.quantized import QuantizedArray
from ._batching import pad_batch
from ._filling import fill, full, full_like, ones, ones_like, zeros, zeros_like
from ._gathering import expand, pad, repeat, tile
from ._quantization import Quantization
from ._registry import use_backend
from ._resources import cache_info, empty_cache, get_num_threads, set_num_threads

if TYPE_CHECKING:
    from . import kernels
else:

    def __getattr__(name: str) -> object:
        # Most programs never use it, and it is a fifth of the time that the import takes.
        if name == "kernels":
            return importlib.import_module(".kernels", __name__)
        raise AttributeError(f"module 'tilefill' has no attribute {name!r}")


__version__ = "0.1.0"

__all__ = [
    "Quantization",
    "QuantizedArray",
    "cache_info",
    "empty_cache",
    "expand",
    "fill",
    "full",
    "full_like",
    "get_num_threads",
    "kernels",
    "ones",
    "ones_like",
    "pad",
    "pad_batch",
    "repeat",
    "set_num_threads",
    "tile",
    "use_backend",
    "zeros",
    "zeros_like",
]
