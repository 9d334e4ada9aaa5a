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


def name_operation(error: Exception, operation: str) -> None:
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{operation}: {error.args[0]}",)
    else:
        error.add_note(f"in {operation}")


def at_item(index: int, step: Callable[..., Result], *arguments: Any) -> Result:
    """Takes a step for one item of a batch, and names the item if that fails."""
    try:
        return step(*arguments)
    except ERRORS as error:
        name_operation(error, f"item {index}")
        raise
