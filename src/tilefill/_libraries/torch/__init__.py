"""PyTorch. This file notices what it is doing, and imports it only if the program has."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ... import _tilefill_native as native
from ..._values.memory import Arguments, Result, making_room

COMPILER = "torch._dynamo"  # nothing is compiled until this module is imported
traceable_functions: dict[str, Callable[..., Any]] = {}  # a graph can hold only their names


def is_compiling() -> bool:
    """Whether torch.compile, once COMPILER is imported, would look into a call that is made now."""
    import torch  # by way of sys.modules, compiled code would check it on every call, in Python

    try:
        if torch.compiler.is_dynamo_compiling():
            return True
        # The compiler passes over a call that has no tensor, but still watches the calls within it.
        # Not `get_eval_frame_callback`: in PyTorch 2.6 and 2.7, it frees what it returns.
        swap_callback = torch._C._dynamo.eval_frame.set_eval_frame
        if (callback := swap_callback(None)) is not None:
            swap_callback(callback)
        return bool(callback)
    except AttributeError:  # however old it is, calls on NumPy's arrays must work
        return False


def never_traced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes torch.compile break its graph around `function`.

    It would otherwise replace NumPy with its own imitation, which casts by other rules.
    """

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        is_watched = COMPILER in sys.modules and is_compiling()
        step = sys.modules["torch"].compiler.disable(function) if is_watched else function
        return step(*arguments, **options)

    return call


def in_compiled_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `never_traced`, but a call that gives a tensor becomes part of the graph."""
    name, code, between_graphs = function.__name__, function.__code__, never_traced(function)
    positional = code.co_varnames[: code.co_argcount]
    traceable_functions[name] = function

    def call(*arguments: Any, **options: Any) -> Any:
        import torch

        if torch.compiler.is_dynamo_compiling():
            from .compiling import in_graph

            # In a form that the compiler of PyTorch 2.4 can follow.
            names = positional[: len(arguments)]
            given = {**{key: arguments[i] for i, key in enumerate(names)}, **options}
            is_bound = len(given) == len(arguments) + len(options)
            if is_bound and (result := in_graph(name, given)) is not None:
                return result
        return between_graphs(*arguments, **options)

    call.__code__ = call.__code__.replace(co_name=name, co_qualname=name)  # as in `public`
    return call


def in_loader_worker() -> bool:
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return worker_info is not None and worker_info() is not None


native.connect(in_loader_worker=in_loader_worker)


def making_room_for_tensors(step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    return making_room(step, "can't allocate memory")
