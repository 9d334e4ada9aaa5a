"""The built-in back ends. Each has `prepare(plan, strides, conversion)`, which returns a Launch."""

from collections.abc import Callable
from typing import Any

from .._plan import Plan
from .._plan.lowering import Strides
from .._values.conversion import Conversion

# launch(out, source, constant, counts, conversion) writes `out`. The source is a view or a Batch.
# The conversion has the key of the one that was prepared for, but may have other factors.
Launch = Callable[[Any, Any, Any, Any, Any], object]
Prepare = Callable[[Plan, Strides, Conversion | None], Launch]
