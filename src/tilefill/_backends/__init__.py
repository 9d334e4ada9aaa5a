"""The built-in back ends. Each has `prepare(plan, strides)`, which returns a Launch."""

from collections.abc import Callable
from typing import Any

from .._tilefill_native import Counts

# launch(out, source, constant, counts) writes `out`. The source is a view or a Batch.
Launch = Callable[[Any, Any, Any, Counts | None], None]
