"""The buffer cache gives way before a call fails for lack of memory."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .. import _tilefill_native as native

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def making_room(
    step: Callable[Arguments, Result], words: str | None = None
) -> Callable[Arguments, Result]:
    """Empties the cache and takes `step` again if it runs out of memory, so it must be safe to
    take twice. `words` are those of a library that reports this as a RuntimeError."""

    @functools.wraps(step)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return step(*arguments, **options)
        except (MemoryError, RuntimeError) as error:
            if not (isinstance(error, MemoryError) or (words and words in str(error))):
                raise
        # Not within the handler, where the traceback still holds the step's temporaries.
        native.empty_cache()
        return step(*arguments, **options)

    return call
