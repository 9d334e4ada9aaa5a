"""Inner code states the problem; the public function adds its own name."""

import numpy as np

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
