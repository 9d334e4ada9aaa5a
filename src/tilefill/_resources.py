"""Settings for threads, the instruction set and the buffer cache."""

import contextlib
import functools
import os
import sys
from contextvars import ContextVar
from typing import NamedTuple

from . import _registry, _system
from . import _tilefill_native as native
from ._arguments import integer

MAX_THREADS = 256  # as in pool.h

# Set while a scheduler with threads of its own is running our kernels.
single_threaded = ContextVar("tilefill_single_threaded", default=False)
_chosen_threads: int | None = None
_chosen_in_this_process = False


def _setting(name: str, minimum: int) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and int(text) >= minimum):
        raise ValueError(
            f"{name}={text!r}: set it to a whole number, {minimum} or more, or unset it"
        )
    return min(int(text), sys.maxsize) if text else None


_environment_threads = _setting("TILEFILL_NUM_THREADS", 1)


@functools.cache
def _default_threads() -> int:
    # The variable is not ours, so a value that we cannot read is no error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (int(outermost) if outermost.isdecimal() else 0) or _system.usable_cores()


def get_num_threads() -> int:
    """The most threads that a call made here and now would use."""
    if single_threaded.get():
        return 1
    loader = sys.modules.get("torch.utils.data._utils.worker")
    if not _chosen_in_this_process and getattr(loader, "_worker_info", None) is not None:
        return _environment_threads or 1
    return _chosen_threads or _environment_threads or _default_threads()


def set_num_threads(threads: int) -> None:
    """Limits the threads of each call in this process, the caller's included."""
    global _chosen_threads, _chosen_in_this_process
    threads = integer(threads, "set_num_threads: thread counts")
    if threads < 1:
        raise ValueError(f"set_num_threads: use 1 thread or more, got {threads}")
    _chosen_threads, _chosen_in_this_process = min(threads, MAX_THREADS), True


def _after_fork() -> None:
    global _chosen_in_this_process
    _chosen_in_this_process = False
    _default_threads.cache_clear()
    _registry.reset_lock()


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
        instruction_set = next(name for name in available if name != "avx2")
    if instruction_set not in available:
        raise ValueError(
            f"TILEFILL_ISA={instruction_set!r}: this processor runs {', '.join(available)}; choose "
            "one or unset it"
        )
    stream_bytes = _system.last_level_cache_bytes() * 7 // 8  # the rest holds everything else
    native.tune(instruction_set, native.tuning()[1], stream_bytes)
    limit = _setting("TILEFILL_CACHE_BYTES", 0)
    native.set_cache_limit(min(512 << 20, _system.memory_limit() // 16) if limit is None else limit)
    native.count_threads_with(get_num_threads)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_after_fork)


_configure()

with contextlib.suppress(ImportError):
    from threadpoolctl import LibController, register  # the latter came with version 3.2

    class _Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "tilefill"
        filename_prefixes = ("_tilefill_native",)
        get_num_threads = staticmethod(get_num_threads)
        set_num_threads = staticmethod(set_num_threads)

        def get_version(self) -> str:
            return str(sys.modules["tilefill"].__version__)

    register(_Controller)
