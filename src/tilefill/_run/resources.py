"""The instruction set and the buffer cache, as the machine and the environment set them."""

import os
import sys
from contextvars import ContextVar
from typing import NamedTuple

from .. import _tilefill_native as native
from . import system

# Set while a scheduler with threads of its own is running our kernels.
single_threaded = ContextVar("tilefill_single_threaded", default=False)


def setting(name: str, minimum: int) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text) >= minimum):
        raise ValueError(
            f"{name}={text!r}: set it to a whole number, {minimum} or more, or unset it"
        )
    return min(int(text), sys.maxsize) if text else None


class CacheInfo(NamedTuple):
    bytes: int  # held for reuse now
    blocks: int
    limit: int
    hits: int
    misses: int


def cache_info() -> CacheInfo:
    """The state of the cache that keeps the memory of freed large results."""
    return CacheInfo(*native.cache_statistics())


def empty_cache() -> None:
    """Gives the cached memory back. Live results are not affected."""
    native.empty_cache()


def _configure() -> None:
    available = native.instruction_sets()
    instruction_set = os.environ.get("TILEFILL_ISA", "").lower() or available[0]
    if instruction_set == "baseline":
        instruction_set = next(name for name in available if not name.startswith("avx"))
    if instruction_set not in available:
        raise ValueError(
            f"TILEFILL_ISA={instruction_set!r}: this processor runs {', '.join(available)}; "
            "choose one or unset it"
        )
    # The rest holds everything else. A larger cache is shared with many other cores.
    stream_bytes = min(system.last_level_cache_bytes() * 7 // 8, 28 << 20)
    _, thread_bytes, _ = native.tuning()
    native.tune(instruction_set, thread_bytes, stream_bytes)
    limit = setting("TILEFILL_CACHE_BYTES", 0)
    native.set_cache_limit(min(512 << 20, system.memory_limit() // 16) if limit is None else limit)


_configure()
