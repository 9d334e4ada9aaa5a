"""Inner code states the problem; the public function adds its own name."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

ERRORS = (ValueError, TypeError, OverflowError, MemoryError)


class AxisError(np.exceptions.AxisError):
    """Caught by code written for NumPy, but worded from `args` like any other error."""

    def __str__(self) -> str:
        return str(self.args[0])


class BackendUnavailableError(ValueError):
    """A back end cannot start or cannot serve the arrays that it was given."""


def add_name(error: Exception, name: str) -> None:
    if len(error.args) == 1 and isinstance(error.args[0], str):
        if not error.args[0].startswith(f"{name}()"):  # as Python's own about arguments do
            error.args = (f"{name}: {error.args[0]}",)
    elif isinstance(error, MemoryError) and not error.args:
        error.args = (f"{name}: out of memory; pass less at a time",)
    else:
        error.add_note(f"in {name}")


def named(name: str, step: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `step`, and starts the message of an error from it with `name`."""
    try:
        return step(*arguments)
    except ERRORS as error:
        add_name(error, name)
        raise


def at_item(index: int, step: Callable[..., Result], *arguments: Any) -> Result:
    return named(f"item {index}", step, *arguments)
