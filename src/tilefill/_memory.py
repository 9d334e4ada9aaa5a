"""The buffer cache gives way before a call fails for lack of memory."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import _tilefill_native as native

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def making_room(step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a step that has NumPy or PyTorch allocate, and that can safely be taken twice."""

    @functools.wraps(step)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return step(*arguments, **options)
        except MemoryError:
            pass
        except RuntimeError as error:
            if "can't allocate memory" not in str(error):  # as PyTorch says it
                raise
        # Not within the handlers, where the traceback still holds the step's temporaries.
        native.empty_cache()
        return step(*arguments, **options)

    return call
