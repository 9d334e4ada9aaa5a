"""Says how a call was written."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import _tilefill_native as native


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> str:
    """Runs `function(*args, **kwargs)`, and returns a few lines on how tilefill wrote for it: the
    back end, the threads, the loops and the steps. The text may change in any release.

    >>> print(tilefill.explain(tilefill.copy, np.ones((300, 400)).T))  # doctest: +ELLIPSIS
    back end: cpu, ...
    loops: 400 (source 8 B), 300 (source 3200 B), of items of 8 B
    step: ...
    """
    lines = native.report_of(partial(function, *args, **kwargs))
    return "\n".join(lines) or "tilefill had no bytes to write on this thread"
