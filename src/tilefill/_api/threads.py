"""How many threads a call may use."""

import contextlib
import functools
import os
import sys

from .. import _tilefill_native as native
from .._arguments.sizes import integer
from .._libraries import in_loader_worker
from .._run import system
from .._run.resources import setting, single_threaded

MAX_THREADS = 256  # as in pool.h

_environment_threads = setting("TILEFILL_NUM_THREADS", 1)
_chosen_threads: int | None = None
_chosen_in_this_process = False


@functools.cache
def _default_threads() -> int:
    # The variable is not ours, so a value that we cannot read is no error.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (int(outermost) if outermost.isdecimal() else 0) or system.usable_cores()


def get_num_threads() -> int:
    """The most threads that a call made here and now would use."""
    if single_threaded.get():
        return 1
    if not _chosen_in_this_process and in_loader_worker():
        return _environment_threads or 1
    return _chosen_threads or _environment_threads or _default_threads()


def set_num_threads(threads: int) -> None:
    """Limits the threads of each call in this process, the caller's included, to 1 or more."""
    global _chosen_threads, _chosen_in_this_process
    threads = integer(threads, "set_num_threads: thread counts")
    if threads < 1:
        raise ValueError(f"set_num_threads: use 1 thread or more, got {threads}")
    _chosen_threads, _chosen_in_this_process = min(threads, MAX_THREADS), True


def _after_fork() -> None:
    global _chosen_in_this_process
    _chosen_in_this_process = False
    _default_threads.cache_clear()


native.connect(count_threads=get_num_threads)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)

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
