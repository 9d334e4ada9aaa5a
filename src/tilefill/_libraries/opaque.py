"""Jobs on arrays whose memory we cannot reach, in their own library's operations.

A size here may be a tracer's symbol. Comparing one would tie the graph to the answer, so choices
are made with `surely`, and the way taken when it says no is right for every size.
"""

import operator
from typing import Any

import numpy as np

from .._plan import Axis, Map, Plan, Shape
from .._plan.layout import check_size
from .._plan.lowering import constant_strides
from .._plan.maps import CONSTANT, COUNTS, EDGE, REPEAT
from .._run.adapter import Adapter
from .._run.job import Job, Placeholder, Target
from .._values.conversion import Conversion, is_float, working_dtype
from .._values.counts import AnyCounts

Widths = list[tuple[int, int]]  # (before, after) for each axis, and never negative


class OpaqueAdapter(Adapter):
    """A library's own adapter is mixed in, and says how values are cast on the host."""

    is_opaque = True
    is_traced = False  # then plain arrays that meet one of these must be traced too
    functions: Any  # the library's broadcast_to, concatenate, moveaxis and where
    steps: tuple[Any, ...] = operator.mul, operator.sub, operator.truediv  # each rounded alone

    def variant(
        self, dtype: Any = None, device: Any = None, *, inferred: bool = False
    ) -> "OpaqueAdapter":
        raise NotImplementedError

    def array(self, values: Any) -> Any:
        """Host elements, a symbol or an array, of this dtype, as an array on this device."""
        raise NotImplementedError

    def cast_array(self, x: Any, source: Adapter, name: str = "x") -> Any:
        """By the casting rule. Its check waits for the values, and its error names `name`."""
        raise NotImplementedError

    def detached(self, x: Any) -> Any:
        raise NotImplementedError

    def within(self, x: Any, limits: dict[int, int]) -> Any:
        """`x`, whose length on some axes is known to be within a limit. If the graph may later run
        on other lengths, this makes it fail on those that are not."""
        return x

    def arange(self, size: int) -> Any:
        raise NotImplementedError

    def take(self, x: Any, indices: Any, axis: int) -> Any:
        raise NotImplementedError

    def pad(self, x: Any, widths: Widths, number: float) -> Any:
        raise NotImplementedError

    def transposed(self, x: Any, axes: Shape) -> Any:
        return self.functions.moveaxis(x, axes, tuple(range(len(axes))))

    def concatenate(self, arrays: list[Any], axis: int = 0) -> Any:
        return self.functions.concatenate(arrays, axis)

    def stack(self, arrays: list[Any]) -> Any:
        """A view, if there is only one. Inductor would drop both of two copies in a row."""
        rows = [array[None] for array in arrays]
        return rows[0] if len(rows) == 1 else self.concatenate(rows)

    def gapless(self, x: Any, order: Shape | None, *, copy: bool) -> Any:
        """`x`, with its axes in `order` in memory, if the library has such a thing."""
        return x

    def surely(self, condition: Any) -> bool:
        """Whether it holds for every size that the symbols in it may have."""
        raise NotImplementedError

    def larger(self, first: int, second: int) -> int:
        raise NotImplementedError

    def deliver(self, result: Any, out: Target | None) -> Any:
        """Returns the result, or `out` once it holds the result."""
        raise NotImplementedError

    def record(self, job: Job, out: Target | None) -> Any:
        plan = job.plan
        check_size(plan.result_shape, self.dtype.itemsize)
        x = job.tracked[0] if job.tracked else self.array(job.source)
        if job.conversion is None:
            return self.deliver(self.gathered(plan, x, job.constant, job.counts, job.order), out)
        return self.deliver(self.padded(plan, x, job.conversion, job.constant, job.order), out)

    def padded(
        self,
        plan: Plan,
        x: Any,
        conversion: Conversion | None,
        constant: Any,
        order: Shape | None = None,
        name: str = "x",
    ) -> Any:
        """As `gathered`, with a conversion. What is cut away need not fit the result's dtype."""
        if conversion is None or not conversion.may_fail or all(map(self._is_all_read, plan.axes)):
            return self.gathered(plan, self.converted(x, conversion, name), constant, None, order)
        x, own = self._computed(x, conversion)
        one = None if constant is None else own.one()  # which every dtype holds
        x = self.cast_array(own.gathered(plan, x, one), own, name)
        if constant is not None:
            _check_constant(plan, constant)
            x = self._coloured(plan, x, self.array(constant))
        return self.gapless(x, order, copy=False)

    def converted(self, x: Any, conversion: Conversion | None, name: str = "x") -> Any:
        return x if conversion is None else self.cast_array(*self._computed(x, conversion), name)

    def _computed(self, x: Any, conversion: Conversion) -> tuple[Any, "OpaqueAdapter"]:
        """`x` after any arithmetic, and the adapter of its dtype then."""
        source: Any = conversion.source
        if conversion.factors is None:
            return x, self.variant(source.own_dtype)
        working = self.variant(working_dtype(self))
        x = working.cast_array(x, source)
        rows = zip(conversion.steps, self.steps, conversion.factors, (1, 0, 1), strict=True)
        for is_taken, step, factor, neutral in rows:
            # Inductor drops an idle step with the copy after it, and so returns the input itself.
            is_on_host = isinstance(factor, (np.ndarray, np.generic))
            is_idle = is_on_host and (factor == neutral).all() and not np.signbit(factor).any()
            x = step(x, working.array(factor)) if is_taken and not is_idle else x
        return x, working

    def rounds_twice(self, source: Adapter) -> bool:
        """Libraries go to a narrow float by way of float32, which rounds these elements too."""
        is_wide = source.dtype.itemsize >= (8 if is_float(source) else 4)
        return is_wide and is_float(self) and self.dtype.itemsize < 4 and source.dtype.kind != "c"

    def rounded_once(self, x: Any, source: Adapter) -> Any:
        """float32 numbers that a cast to a narrower float takes to where it would take `x`.

        The first rounding does harm only if it lands on a tie of the second. A tie has few bits, so
        every number with few is moved a little towards the one that it was rounded from.
        """
        where, single = self.functions.where, self.variant(np.float32).array(x)
        near = self.detached(single)
        exact, back = self.detached(x), self.variant(source.own_dtype).array(near)
        if not is_float(source):  # not every integer type can be subtracted
            exact, back = map(self.variant(int, inferred=True).array, (exact, back))
        rest, small = exact - back, near * 2**-11
        has_few_bits = ((near + small) - near == small) & (small * 2**11 == near)
        step = abs(near) * 2**-15
        return where(has_few_bits & (rest != 0), single + where(rest > 0, step, -step), single)

    def gathered(
        self,
        plan: Plan,
        x: Any,
        constant: Any = None,
        counts: AnyCounts | None = None,
        order: Shape | None = None,
    ) -> Any:
        """A new array for any plan that is neither a batch nor a window."""
        x = x if x.ndim == len(plan.axes) else x.reshape(plan.source_shape)
        if plan.kernel not in ("Pad", "MirrorPad"):
            stretched = self.gapless(self._stretched(plan, x, counts), None, copy=True)
            return self.gapless(stretched.reshape(plan.result_shape), order, copy=False)
        if constant is not None:
            _check_constant(plan, constant)
        number = self._plain_number(constant)
        x = self._padded(plan.axes, x, 0 if number is None else number)
        if constant is not None and number is None:
            x = self._coloured(plan, x, self.array(constant))
        has_grown = any(self.surely(axis.size > axis.length) for axis in plan.axes)
        return self.gapless(x, order, copy=not has_grown)

    def extended(self, x: Any, widths: Widths, kind: Map) -> Any:
        """Padded in a mode that copies. Compilers make slow code of one `take` of a whole axis."""
        for i, (before, after) in enumerate(widths):
            length = x.shape[i]
            first = self._border(x, Axis(kind, before, length, -before), i, slice(1))
            last = self._border(x, Axis(kind, after, length, length), i, slice(-1, None))
            x = self.concatenate([*first, x, *last], i) if first or last else x
        return x

    def _border(self, x: Any, axis: Axis, i: int, edge: slice) -> list[Any]:
        """A list that holds the border, or nothing if the border is empty."""
        if self.surely(axis.size == 0):
            return []
        if axis.map is not EDGE:
            return [self._taken(x, axis, i)]
        shape = (*x.shape[:i], axis.size, *x.shape[i + 1 :])
        return [self.functions.broadcast_to(along(x, i, edge), shape)]

    def _taken(self, x: Any, axis: Axis, i: int) -> Any:
        return self.take(x, axis.source_index(self.arange(axis.size)), i)

    def _is_kept(self, axis: Axis) -> bool:
        return self.surely(axis.start == 0) and self.surely(axis.size == axis.length)

    def _is_all_read(self, axis: Axis) -> bool:
        return self.surely(axis.start <= 0) and self.surely(axis.start + axis.size >= axis.length)

    def _stretched(self, plan: Plan, x: Any, counts: AnyCounts | None) -> Any:
        """A view, in which the copies of an element or a tile have an axis of their own."""
        index: list[slice | None] = []
        shape: list[int] = []
        for i, axis in enumerate(plan.axes):
            if axis.map is COUNTS and counts is not None:
                sources = np.arange(len(counts.values)).repeat(counts.values)
                x = self.take(x, self.variant(int, inferred=True).array(sources), i)
            if axis.map is REPEAT:
                index += slice(None), None
                shape += axis.length, axis.copies
            elif plan.kernel == "Tile" and not self._is_kept(axis):
                index += None, slice(None)
                shape += axis.size // axis.length, axis.length
            else:
                index.append(slice(None))
                shape.append(axis.size)
        return self.functions.broadcast_to(x[tuple(index)] if None in index else x, shape)

    def _padded(self, axes: tuple[Axis, ...], x: Any, number: float) -> Any:
        """Grows the sides that grow, and then cuts those that shrink."""
        if all(map(self._is_kept, axes)):
            return x
        known, kind = list(map(self._growth, axes)), axes[0].map
        is_constant = kind is CONSTANT
        # Where that is not known, one element of a constant stands for the whole border.
        widths = [pair or (int(is_constant), int(is_constant)) for pair in known]
        if not all(self.surely(sum(pair) == 0) for pair in widths):
            x = self.pad(x, widths, number) if is_constant else self.extended(x, widths, kind)
        for i, axis in enumerate(axes):
            if known[i] is None:
                framed = Axis(EDGE, axis.size, axis.length + 2, axis.start + 1)
                x = self._taken(x, framed if is_constant else axis, i)
            elif not self.surely(x.shape[i] == axis.size):
                first = axis.start + widths[i][0]
                x = along(x, i, slice(first, first + axis.size))
        return x

    def _growth(self, axis: Axis) -> tuple[int, int] | None:
        """How much each side grows. None if a sign is unknown, or the source is cut away whole."""
        if self.surely(abs(axis.start) > axis.size + axis.length):
            return None
        before, after = [
            width if self.surely(width >= 0) else 0 if self.surely(width <= 0) else None
            for width in (-axis.start, axis.size - axis.length + axis.start)
        ]
        return None if before is None or after is None else (before, after)

    def _coloured(self, plan: Plan, x: Any, constant: Any) -> Any:
        """`x`, with `constant` over its borders."""
        where = self.functions.where
        if plan.sided:
            constant = self.functions.broadcast_to(constant, (x.ndim, 2))
        elif constant.ndim > x.ndim:
            constant = constant.reshape(constant.shape[constant.ndim - x.ndim :])
        for i, axis in enumerate(plan.axes):
            if not self._is_kept(axis):
                before, after = (constant[i, 0], constant[i, 1]) if plan.sided else (constant,) * 2
                position = (self.arange(axis.size) + axis.start)[(..., *[None] * (x.ndim - 1 - i))]
                x = where(position < 0, before, where(position < axis.length, x, after))
        return x

    def _plain_number(self, constant: Any) -> float | None:
        """A scalar that stays exact even as a float32, which some exporters make of it."""
        if not isinstance(constant, np.ndarray) or constant.ndim:
            return None
        number = self.values(constant).item()
        with np.errstate(over="ignore"):
            is_exact = not isinstance(number, complex) and float(np.float32(number)) == number
        return +number if is_exact else None  # a bool as an int, which more tracers take


def _check_constant(plan: Plan, constant: Any) -> None:
    constant_strides(plan, Placeholder(tuple(constant.shape), None, (0,) * constant.ndim))


def along(x: Any, i: int, part: Any) -> Any:
    """`x[part]`, on axis `i`."""
    return x[(*[slice(None)] * i, part)]
