"""PyTorch. This file notices what it is doing without importing it; the others import it."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..._run.adapter import Adapter
from ..._values.memory import Arguments, Result, making_room

COMPILER = "torch._dynamo"  # nothing is compiled until this module is imported


def is_compiling() -> bool:
    """Whether torch.compile would look into a function that is called now."""
    if COMPILER not in sys.modules:
        return False
    torch = sys.modules["torch"]
    # The compiler passes over a call that has no tensor, but still watches the calls within it.
    watcher = torch._C._dynamo.eval_frame.get_eval_frame_callback
    return torch.compiler.is_dynamo_compiling() or bool(watcher())


def never_traced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes torch.compile break its graph around `function`.

    It would otherwise replace NumPy with its own imitation, which casts by other rules.
    """

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        step = sys.modules["torch"].compiler.disable(function) if is_compiling() else function
        return step(*arguments, **options)

    return call


def tracer_of(x: Any, out: Any) -> Adapter | None:
    """The adapter that adds a job to the graph, if `x` and any `out` are tensors being traced."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.compiler.is_compiling() or not isinstance(x, torch.Tensor):
        return None
    if out is not None and not isinstance(out, torch.Tensor):
        return None
    from .tracing import TracedAdapter

    return TracedAdapter(x.dtype)


def in_loader_worker() -> bool:
    loader = sys.modules.get("torch.utils.data._utils.worker")
    return getattr(loader, "_worker_info", None) is not None


def making_room_for_tensors(step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return making_room(step, "can't allocate memory")
