"""What a built-in kernel takes, and what its rule makes of that."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.sizes import refuse_many
from .._plan import Plan, Shape
from .._plan.rules import Recipe
from .._run.adapter import Adapter
from .._tilefill_native import Counts
from .._values.reading import is_array, refuse_unread_collection
from ._spec import TensorSpec, adapt_input
from ._window import Bounds

Inputs = Mapping[str, Any]
# The ranks that an input may have if its values decide the output's shape. A TENSOR's do not.
Ranks = tuple[int, ...]
TENSOR, VECTOR, PAIRS, COUNTS = (), (1,), (2,), (0, 1)


# An input's key, adapter and tensor. A value that the kernel keeps has the key "", and is stored
# in a NumPy array whatever its adapter.
Operand = tuple[str, Adapter, Any]


class Draft(NamedTuple):
    """A job whose tensors may be replaced for each run."""

    recipe: Recipe
    adapter: Adapter  # of the output
    source: Operand
    constant: Operand | None = None
    counts: Counts | None = None
    flattens: bool = False  # the recipe is for the source as one axis
    crop: tuple[Bounds, ...] | None = None  # or for this part of it

    @property
    def plan(self) -> Plan:
        rule, arguments = self.recipe
        shape: Shape = tuple(self.source[2].shape)
        if self.crop:
            shape = tuple([end - start for start, end, _ in self.crop])
        return rule((math.prod(shape),) if self.flattens else shape, *arguments)


class Definition:
    def __init__(
        self,
        rule: Callable[[Inputs, Inputs], Draft],
        inputs: Mapping[str, Ranks],
        attrs: tuple[str, ...] = (),
        *,
        optional: tuple[str, ...] = (),
        none_omits: bool = False,
    ) -> None:
        """`rule` is given what `read` returns, and the attrs. With `none_omits`, None may stand
        for an optional input that is left out."""
        self.rule, self._inputs, self._attrs = rule, tuple(inputs), attrs
        self.sizes = {key: ranks for key, ranks in inputs.items() if ranks}
        self.tensors = [key for key in inputs if key not in self.sizes]
        self.omissible = optional if none_omits else ()
        self._optional = optional

    def read(self, given: Inputs, attrs: Inputs) -> dict[str, Any]:
        """The inputs, with the values of those that decide the shape in NumPy arrays."""
        inputs = {**given}
        for key in self.omissible:
            if inputs.get(key, key) is None:
                del inputs[key]
        expect(inputs, "input", self._inputs, self._optional)
        expect(attrs, "attr", self._attrs, self._optional)
        for key in self.sizes:
            if key in inputs:
                inputs[key] = index_tensor(inputs[key], key, self.sizes[key])
        return inputs


def expect(given: Inputs, what: str, known: tuple[str, ...], optional: tuple[str, ...]) -> None:
    missing = [name for name in known if name not in given and name not in optional]
    problems = [f"the {what} {name!r} is missing" for name in missing]
    problems += [f"there is no {what} {name!r}" for name in given if name not in known]
    if problems:
        raise ValueError(f"{problems[0]}; the {what}s are: {', '.join(known) or 'none'}")


def index_tensor(given: Any, name: str, ranks: Ranks) -> NDArray[Any]:
    """An input that decides the output's shape, so its values are needed now."""
    if isinstance(given, TensorSpec):
        raise TypeError(f"{name} decides the output's shape; pass its values, not a TensorSpec")
    if ranks != COUNTS:
        refuse_many(given, name)
    adapter, tensor = adapt_input(given)
    values = adapter.to_numpy(tensor)
    if isinstance(given, (list, tuple)) and values.size == 0:
        values = values.astype(np.int64).reshape((0, 2)[: ranks[-1]])
    if values.dtype.kind != "i" or values.itemsize < 4:
        raise TypeError(f"{name} must be an int32 or int64 tensor, got {adapter.describe()}")
    if values.ndim not in ranks:
        raise ValueError(
            f"{name} must be {' or '.join(f'{rank}-D' for rank in ranks)}, got shape {values.shape}"
        )
    return values


def operand(inputs: Inputs, key: str) -> Operand:
    adapter, tensor = adapt_input(inputs[key])
    return key, adapter, tensor


def data(inputs: Inputs, key: str = "input") -> Operand:
    """An operand that must be an array. A set or a generator is refused, not taken as a value."""
    adapter, tensor = adapt_input(inputs[key])
    if adapter.dtype.kind == "O" and not tensor.shape and not is_array(inputs[key]):
        refuse_unread_collection(inputs[key])
    return key, adapter, tensor


def kept(adapter: Adapter, stored: NDArray[Any]) -> Operand:
    return "", adapter, stored
