"""Tells a kernel where the operands of one launch are. Knows neither CUDA nor SYCL."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._plan.layout import extent
from ..._plan.lowering import Loop, Loops, Strides, lower, straight, strides_of, with_factors
from ..._plan.maps import IDENTITY, Plan
from ..._tilefill_native import Batch, check_in_place
from ..._values.conversion import Conversion
from ..._values.counts import AnyCounts, ends_on
from ..._values.views import DeviceArray, View
from . import fitting
from .fitting import IN_BYTES, RUNS_IN_TABLE, Fitted, Placed, fit, safe_runs
from .variant import ADDRESSES, INLINE_BYTES, INLINE_FACTORS, PIECE_BYTES, Variant

_pack_addresses = struct.Struct(f"<{len(ADDRESSES)}q").pack
_WIDEST_RUN_WORD = 2  # wider ones are read as quickly one by one


class Submission(NamedTuple):
    variant: Variant
    parameters: bytes
    threads: int
    owners: list[Any]  # of the memory that the kernel uses


class _Lowered(NamedTuple):
    loops: Loops
    copies: int  # how often a source from the host is repeated, to allow wider words
    has_pattern: bool
    # Or-ed together: every size and stride that the result's word, or the source's, must divide.
    alignment: int
    source_alignment: int
    source_extent: tuple[int, int]


class DeviceLaunch:
    """Keeps what is the same for every launch of one plan, once it has been worked out."""

    def __init__(
        self,
        plan: Plan,
        strides: Strides,
        conversion: Conversion | None,
        submit: Callable[[Any, Submission], None],
        is_cpu: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        """`submit` and `is_cpu` are given an adapter's queue."""
        self._plan, self._strides, self._submit, self._is_cpu = plan, strides, submit, is_cpu
        self._lowered: dict[tuple[bool, bool], _Lowered] = {}
        self._fitted: dict[tuple[Any, ...], Fitted] = {}

    def __call__(
        self,
        out: DeviceArray,
        source: Any,
        constant: Any,
        counts: AnyCounts | None,
        conversion: Conversion | None,
    ) -> None:
        check_in_place(out, source, constant, counts)
        on_host = type(source) is np.ndarray, type(constant) is np.ndarray
        if on_host not in self._lowered:
            self._lowered[on_host] = _lower(self._plan, self._strides, source, constant, conversion)
        operands = _Operands(out, self._lowered[on_host], conversion)
        if operands.loops.constant_size:
            operands.add_constant(constant)
        if isinstance(source, Batch):
            operands.add_items(source)
        else:
            operands.add_source(source)
        if counts is not None:
            operands.add_counts(ends_on(out.device, counts), counts.total)
        queue = out.device.queue()
        key = on_host, (placed := operands.placed())
        if key not in self._fitted:
            self._fitted[key] = fit(operands.loops, placed, conversion, self._is_cpu(queue))
        self._submit(queue, operands.packed(self._fitted[key]))


class _Operands:
    """Where the kernel finds the operands of one launch. The source comes after the constant."""

    def __init__(self, out: DeviceArray, lowered: _Lowered, conversion: Conversion | None) -> None:
        self.loops, self._lowered, self._conversion = lowered.loops, lowered, conversion
        self._upload: Callable[[NDArray[Any]], DeviceArray] = out.device.upload
        self._owners = [out.owner]
        self._out = out.address + self.loops.out_offset
        self._source = self._constant = self._table = self._item_rank = 0
        self._inline, self._inline_bytes = "", b""
        self._word = self._source_word = PIECE_BYTES
        self._safe_runs: tuple[int, int] | None = None
        self._is_far = False

    def add_constant(self, constant: Any) -> None:
        if self._lowered.has_pattern:
            self._inline, self._inline_bytes = "pattern", constant.tobytes()
        else:
            self._constant = self._place("constant", constant, 1) + self.loops.constant_offset

    def add_source(self, source: View) -> None:
        address = self._place("source", source, self._lowered.copies)
        self._source = address + self.loops.source_offset
        self._choose_word(self._source)
        if self._gains_from_runs() and type(source) is not np.ndarray:
            low, high = self._lowered.source_extent
            self._safe_runs = safe_runs(self._source, address + low, address + high, self._word)

    def _place(self, name: str, view: View, copies: int) -> int:
        """A small operand from the host goes among the parameters, and a large one is uploaded."""
        if isinstance(view, np.ndarray):
            if view.nbytes * copies <= INLINE_BYTES and not self._inline:
                self._inline, self._inline_bytes = name, view.tobytes() * copies
                return 0
            flat = np.ascontiguousarray(view).reshape(-1).view(np.uint8)
            view = self._upload(flat if copies == 1 else np.tile(flat, copies))
        self._owners.append(view.owner)
        return view.address

    def _choose_word(self, source_bits: int) -> None:
        """Given the source's address, or several or-ed together."""
        source_bits |= self._lowered.source_alignment
        bits = PIECE_BYTES | self._lowered.alignment | self._out | self._constant
        if self._conversion is None:
            bits |= source_bits
            self._word = self._source_word = bits & -bits
            return
        self._word, self._source_word = bits & -bits, self._conversion.source.dtype.itemsize
        if source_bits % self._source_word or self._word != self.loops.itemsize:
            raise ValueError("a device converts only aligned numbers; make a plain copy first")

    def _gains_from_runs(self) -> bool:
        return self._conversion is None and self._word <= _WIDEST_RUN_WORD

    def add_items(self, batch: Batch) -> None:
        """Makes the table that source.py describes."""
        rank = self._item_rank = len(batch.shape) - 1
        # An item to a column, since NumPy is slow along short rows.
        given, starts = batch.table().T.copy(), batch.starts().T
        addresses, lengths, strides = given[0], given[1 : 1 + rank], given[1 + rank :]
        strides *= lengths > 1
        ragged = [loop for loop in self.loops.loops if loop.item_axis >= 0]
        bits = np.bitwise_or.reduce(np.concatenate([addresses, *strides[: len(ragged)]]))
        spans, runs = (lengths - 1) * strides, np.zeros((2, len(addresses)), np.int64)
        self._choose_word(int(bits))
        if self._gains_from_runs() and _are_gapless(ragged, lengths, strides):
            low = addresses + np.minimum(spans, 0).sum(axis=0)
            high = addresses + np.maximum(spans, 0).sum(axis=0) + batch.dtype.itemsize
            runs[:] = safe_runs(addresses + self.loops.source_offset, low, high, self._word)
            self._safe_runs = RUNS_IN_TABLE
        # A run adds these to its place in the row, in words that may be 16 to an index.
        reach = (np.abs(spans) + lengths).sum(axis=0).max()
        furthest = max(int(reach), PIECE_BYTES * int(np.abs(starts).max(initial=0)))
        self._is_far = 4 * furthest >= fitting.NARROW_LIMIT
        self._owners.append(batch)
        table = np.concatenate([given[:1], runs, lengths, strides // self._source_word, starts])
        self._add_table(self._upload(table.T))

    def add_counts(self, ends: DeviceArray, total: int) -> None:
        self._is_far = total >= fitting.NARROW_LIMIT  # even for a window that lies near
        self._add_table(ends)

    def _add_table(self, table: DeviceArray) -> None:
        self._table = table.address
        self._owners.append(table.owner)

    def placed(self) -> Placed:
        skew = self._out % PIECE_BYTES
        return Placed(
            self._word, skew, self._inline, self._safe_runs, self._item_rank, self._is_far
        )

    def packed(self, fitted: Fitted) -> Submission:
        source, constant, inline = self._source, self._constant, self._inline_bytes
        if self._inline == "pattern":
            inline = (inline * (fitted.pattern.stop // len(inline) + 1))[fitted.pattern]
        elif self._inline == "source":  # the kernel indexes those by word
            source //= self._word
        elif self._inline == "constant":
            constant //= self._word
        inline = inline.ljust(INLINE_BYTES if self._inline else 0, b"\0")
        factors = 0
        if self._conversion is not None and (given := self._conversion.factors) is not None:
            if fitted.variant.inline_factors:
                inline += given.tobytes().ljust(INLINE_FACTORS * given.itemsize, b"\0")
                factors = self.loops.factor_offset // given.itemsize
            else:
                uploaded = self._upload(given)
                factors = uploaded.address + self.loops.factor_offset
                self._owners.append(uploaded.owner)
        addresses = _pack_addresses(self._out, source, constant, self._table, factors)
        parameters = inline + addresses + fitted.parameters
        parameters += bytes(-len(parameters) % 16)
        return Submission(fitted.variant, parameters, fitted.threads, self._owners)


def _are_gapless(ragged: list[Loop], lengths: NDArray[Any], strides: NDArray[Any]) -> bool:
    """Whether every item lies as the output does, along any ragged axis that a run may follow."""
    return all(
        ((strides[loop.item_axis] == loop.out_stride) | (lengths[loop.item_axis] <= 1)).all()
        for loop in ragged
        if loop.out_stride < PIECE_BYTES
    )


def _lower(
    plan: Plan, strides: Strides, source: Any, constant: Any, conversion: Conversion | None
) -> _Lowered:
    # An operand from the host reaches the device in C order.
    source, constant = (
        np.empty(view.shape, view.dtype) if type(view) is np.ndarray else view
        for view in (source, constant)
    )
    strides = strides_of(plan, strides.itemsize, strides.out, source, constant)
    loops = lower(plan, with_factors(strides, plan, conversion.factors) if conversion else strides)
    # A value of 1 or 3 bytes becomes one of 16 or 48, if whole copies of that fit.
    copies, itemsize, period = 1, loops.itemsize, loops.constant_size
    if type(source) is np.ndarray and source.nbytes == itemsize and loops.loops:
        *outer, last = loops.loops
        if last.map is IDENTITY and last.out_stride == itemsize:
            copies = math.gcd(last.size, PIECE_BYTES // math.gcd(PIECE_BYTES, itemsize))
            while itemsize <= INLINE_BYTES < itemsize * copies:  # an upload would cost more
                copies //= 2
            wider = straight(last.size // copies, last.out_stride * copies, 0)
            loops = loops._replace(loops=(*outer, wider), itemsize=itemsize * copies)
    is_periodic = type(constant) is np.ndarray and 0 < constant.nbytes == period
    has_pattern = is_periodic and math.lcm(period, PIECE_BYTES) <= INLINE_BYTES
    alignment, source_alignment = loops.itemsize | (0 if has_pattern else period), 0
    for loop in loops.loops:
        source_alignment |= loop.source_stride
        for name in IN_BYTES:
            alignment |= getattr(loop, name)
    return _Lowered(
        loops,
        copies,
        has_pattern,
        alignment,
        source_alignment | loops.source_offset,
        extent(source.shape, source.strides, source.dtype.itemsize),
    )
