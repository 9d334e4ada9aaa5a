"""A clean exit while daemon threads are inside a call.

Python before 3.14 ends such a thread wherever it next asks for the GIL, by unwinding its stack.
Inside C++, ours or PyTorch's, that aborts the process. So those threads first come to rest.
"""

import atexit
import sys
import threading
import time
from types import FrameType

from .. import _tilefill_native as native

_PATIENCE = 2.0  # seconds, for a thread that is stuck in a call


class _Exit:
    """Its work is in `__del__`, which runs once every atexit handler has: one may join a thread."""

    def __init__(self) -> None:
        self._has_begun = False  # a forked child may drop the handlers without running them
        self._resting: set[int] = set()

    def begin(self) -> None:
        self._has_begun, self._exiting = True, threading.get_ident()

    def __del__(self) -> None:
        if not self._has_begun:
            return
        self._deadline = time.monotonic() + _PATIENCE
        native.connect(pause=self._pause)
        while self._others_are_in_calls() and time.monotonic() < self._deadline:
            time.sleep(0.001)

    def _pause(self) -> None:
        if (thread := threading.get_ident()) != self._exiting:
            self._resting.add(thread)
            time.sleep(max(0, self._deadline + _PATIENCE - time.monotonic()))

    def _others_are_in_calls(self) -> bool:
        frames = sys._current_frames()
        return any(_is_in_call(frames[t]) for t in frames.keys() - self._resting - {self._exiting})


def _is_in_call(frame: FrameType | None) -> bool:
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] != "tilefill":
        frame = frame.f_back
    return frame is not None


atexit.register(_Exit().begin)
