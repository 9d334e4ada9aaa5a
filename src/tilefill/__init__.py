"""Fill, tile, repeat, broadcast, pad and batch tensors at the speed of memory."""

from . import _backends as _backends  # registers the built-in kernels
from . import kernels
from ._arrays.quantized import QuantizedArray
from ._batching import pad_batch
from ._filling import fill, full, full_like, ones, ones_like, zeros, zeros_like
from ._gathering import expand, pad, repeat, tile
from ._quantization import Quantization
from ._registry import use_backend
from ._resources import cache_info, empty_cache, get_num_threads, set_num_threads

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
