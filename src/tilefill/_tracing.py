"""Noticing torch.compile, without importing torch."""

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_traced(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_compiling() and isinstance(x, torch.Tensor)


def never_traced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes torch.compile break its graph around `function`.

    It would otherwise replace NumPy with its own imitation, which casts by other rules.
    """

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        torch = sys.modules.get("torch")
        if torch is not None and (
            torch.compiler.is_dynamo_compiling()
            # The compiler passes over a call that has no tensor, but not over the calls within.
            or torch._C._dynamo.eval_frame.get_eval_frame_callback()
        ):
            result: Result = torch.compiler.disable(function)(*arguments, **options)
            return result
        return function(*arguments, **options)

    return call
