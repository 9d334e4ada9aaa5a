"""PyTorch. This file notices what it is doing without importing it; the others import it."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..._values.memory import Arguments, Result, making_room

COMPILER = "torch._dynamo"  # nothing is compiled until this module is imported
traceable_functions: dict[str, Callable[..., Any]] = {}  # a graph can hold only their names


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


def in_compiled_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `never_traced`, but a call that gives a tensor becomes part of the graph."""
    name, code, between_graphs = function.__name__, function.__code__, never_traced(function)
    positional = code.co_varnames[: code.co_argcount]
    traceable_functions[name] = function

    def call(*arguments: Any, **options: Any) -> Any:
        if sys.modules["torch"].compiler.is_dynamo_compiling():
            from .compiling import in_graph

            given = dict(zip(positional, arguments, strict=False), **options)
            is_bound = len(given) == len(arguments) + len(options)
            if is_bound and (result := in_graph(name, given)) is not None:
                return result
        return between_graphs(*arguments, **options)

    call.__code__ = call.__code__.replace(co_name=name, co_qualname=name)  # as in `public`
    return call


def in_loader_worker() -> bool:
    loader = sys.modules.get("torch.utils.data._utils.worker")
    return getattr(loader, "_worker_info", None) is not None


def making_room_for_tensors(step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return making_room(step, "can't allocate memory")
