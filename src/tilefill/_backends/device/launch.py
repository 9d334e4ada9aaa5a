"""Fits a plan to a kernel variant and packs its parameters. Knows neither CUDA nor SYCL."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._plan.layout import contiguous_strides, extent
from ..._plan.lowering import Loop, Loops, Strides, lower, straight, strides_of, with_factors
from ..._plan.maps import IDENTITY, PACKED, RAGGED, REPEAT, Axis, Plan
from ..._tilefill_native import Counts
from ..._values.batch import Batch
from ..._values.conversion import Conversion
from ..._values.views import DeviceArray, View, address_range
from .numbers import Numbers
from .source import CALL_FIELDS, INLINE_BYTES, Variant, loop_fields

# Indices up to here are 32 bits wide, with room for the pieces that overhang the end.
NARROW_LIMIT = 2**31 - 64

_IN_BYTES = ("out_stride", "constant_stride", "before", "after")  # of a Loop, in the result's words
_pack_call = struct.Struct(f"<{len(CALL_FIELDS)}q").pack


class Submission(NamedTuple):
    variant: Variant
    parameters: bytes
    pieces: int  # of the output; a thread writes one at a time
    owners: list[Any]  # of the memory that the kernel uses


def division_constants(divisor: int, bits: int) -> tuple[int, int]:
    """n // divisor is (high half of n * magic, plus n) >> shift, for n below 2**(bits - 1)."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << bits) // divisor + 1, shift


class _Lowered(NamedTuple):
    loops: Loops
    copies: int  # how often an operand from the host is repeated, to allow wider words
    # Or-ed together: every size and stride that the result's word, or the source's, must divide.
    alignment: int
    source_alignment: int


class _Fitted(NamedTuple):
    variant: Variant
    words: int
    parameters: bytes


class DeviceLaunch:
    """Keeps what is the same for every launch of one plan, once it has been worked out."""

    def __init__(
        self,
        plan: Plan,
        strides: Strides,
        conversion: Conversion | None,
        submit: Callable[[Any, Submission], None],
    ) -> None:
        self._plan, self._strides, self._submit = plan, strides, submit
        self._lowered: dict[tuple[bool, bool], _Lowered] = {}
        self._fitted: dict[tuple[Any, ...], _Fitted] = {}

    def __call__(
        self,
        out: DeviceArray,
        source: Any,
        constant: Any,
        counts: Counts | None,
        conversion: Conversion | None,
    ) -> None:
        on_host = type(source) is np.ndarray, type(constant) is np.ndarray
        if on_host not in self._lowered:
            self._lowered[on_host] = _lower(self._plan, self._strides, source, constant, conversion)
        operands = _Operands(out, self._lowered[on_host], conversion)
        if isinstance(source, Batch):
            operands.add_items(source)
        else:
            operands.add_source(source)
        if operands.loops.constant_size:
            operands.add_constant(constant)
        if counts is not None:
            operands.add_counts(counts)
        if conversion is not None:
            operands.add_conversion(conversion)
        key = on_host, operands.word, operands.inline, operands.is_far
        if key not in self._fitted:
            self._fitted[key] = _fit(operands)
        submission = operands.packed(self._fitted[key])
        self._submit(out.device.queue(), submission)


class _Operands:
    """Where the kernel finds the operands of one launch."""

    def __init__(self, out: DeviceArray, lowered: _Lowered, conversion: Conversion | None) -> None:
        self.loops, self._copies, self._alignment, self._source_alignment = lowered
        self.conversion, self._factors = conversion, 0
        self._upload: Callable[[NDArray[Any]], DeviceArray] = out.device.upload
        self._owners = [out.owner]
        self._out = out.address + self.loops.out_offset
        self._addresses = {"source": 0, "constant": 0}
        self._source: DeviceArray | None = None
        self._table: NDArray[np.int64] | None = None
        self.inline, self._inline_bytes = "", b""
        self.item_rank, self.is_far = 0, False  # whether an item needs 64-bit indices

    @property
    def word(self) -> int:
        """The most bytes that can be moved at once, as every address and stride allows."""
        bits = 16 | self._alignment | self._out | self._addresses["constant"]
        if self.conversion is None:
            bits |= self._source_alignment | self._addresses["source"]
        return bits & -bits

    @property
    def source_word(self) -> int:
        return self.word if self.conversion is None else self.conversion.source.dtype.itemsize

    def add_source(self, source: View) -> None:
        self._source = self._place("source", source, self.loops.source_offset)

    def add_constant(self, constant: View) -> None:
        self._place("constant", constant, self.loops.constant_offset)

    def _place(self, name: str, view: View, offset: int) -> DeviceArray | None:
        """A small operand from the host goes among the parameters, and a large one is uploaded."""
        if isinstance(view, np.ndarray):
            if view.nbytes * self._copies <= INLINE_BYTES:
                self.inline, self._addresses[name] = name, offset
                self._inline_bytes = (view.tobytes() * self._copies).ljust(INLINE_BYTES, b"\0")
                return None
            flat = np.ascontiguousarray(view).reshape(-1).view(np.uint8)
            view = self._upload(flat if self._copies == 1 else np.tile(flat, self._copies))
        self._addresses[name] = view.address + offset
        self._owners.append(view.owner)
        return view

    def add_items(self, batch: Batch) -> None:
        table = self._table = np.hstack([batch.items.table(), batch.items.starts()])
        rank = self.item_rank = len(batch.shape) - 1
        lengths, strides, starts = (table[:, 1 + n * rank : 1 + (n + 1) * rank] for n in range(3))
        ragged = sum(loop.map in (RAGGED, PACKED) for loop in self.loops.loops)
        strides[lengths <= 1] = 0
        self._source_alignment |= int(np.bitwise_or.reduce(table[:, 0]))
        self._source_alignment |= int(np.bitwise_or.reduce(strides[:, :ragged], axis=None))
        reach = (lengths * np.maximum(np.abs(strides), 1)).sum(axis=1).max()
        self.is_far = max(reach, 2 * np.abs(starts).max(initial=0)) >= NARROW_LIMIT
        self._owners.append(batch.items)

    def add_counts(self, counts: Counts) -> None:
        self._table = np.cumsum(counts.values)
        # Another thread may have changed the counts, and the kernel's search relies on the end.
        self._table[-1] = counts.total

    def add_conversion(self, conversion: Conversion) -> None:
        """After the other operands."""
        is_askew = (self._source_alignment | self._addresses["source"]) % self.source_word
        if is_askew or self.word != self.loops.itemsize:
            raise ValueError("a device converts only aligned numbers; make a plain copy first")
        if conversion.factors is not None:
            uploaded = self._upload(conversion.factors)
            self._factors = uploaded.address + self.loops.factor_offset
            self._owners.append(uploaded.owner)

    def packed(self, fitted: _Fitted) -> Submission:
        word, per_piece = fitted.variant.word, fitted.variant.words_per_piece
        table = self._upload_table(self.source_word)
        if self.inline:  # the kernel indexes those by word
            self._addresses[self.inline] //= word
        # Narrow words are read four bytes at a time where that stays within the source.
        bounds = address_range(self._source) if self._source and word <= 2 else (0, 0)
        head = self._out // word % per_piece
        pieces = -(-(head + fitted.words) // per_piece)
        addresses = self._out, *self._addresses.values(), table, self._factors
        parameters = self._inline_bytes + _pack_call(*addresses, *bounds, head, pieces)
        parameters += fitted.parameters
        parameters += bytes(-len(parameters) % 16)
        return Submission(fitted.variant, parameters, pieces, self._owners)

    def _upload_table(self, word: int) -> int:
        if self._table is None:
            return 0
        if rank := self.item_rank:
            self._table[:, 1 + rank : 1 + 2 * rank] //= word  # the items' strides
        uploaded = self._upload(self._table)
        self._owners.append(uploaded.owner)
        return uploaded.address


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
    if type(source) is np.ndarray:
        if source.nbytes == itemsize and loops.loops:
            *outer, last = loops.loops
            if last.map is IDENTITY and last.out_stride == itemsize:
                copies = math.gcd(last.size, 16 // math.gcd(16, itemsize))
                wider = straight(last.size // copies, last.out_stride * copies, 0)
                loops = loops._replace(loops=(*outer, wider), itemsize=itemsize * copies)
    elif type(constant) is np.ndarray and 0 < constant.nbytes == period:
        copies = math.gcd(itemsize // period, 16 // math.gcd(16, period))
        loops = loops._replace(constant_size=period * copies)
    alignment, source_alignment = loops.itemsize | loops.constant_size, loops.source_offset
    for loop in loops.loops:
        source_alignment |= loop.source_stride
        for name in _IN_BYTES:
            alignment |= getattr(loop, name)
    return _Lowered(loops, copies, alignment, source_alignment)


def _fit(operands: _Operands) -> _Fitted:
    word, source_word, conversion = operands.word, operands.source_word, operands.conversion
    numbers, factor_size, plane = None, 1, 0
    if conversion is not None and (types := conversion.native_types):
        numbers = Numbers(*types, conversion.factors is not None, conversion.steps.divides)
        if conversion.factors is not None:
            factor_size, plane = conversion.factors.itemsize, conversion.factors.size // 3
    nest = _in_words(operands.loops, word, source_word, factor_size)
    sizes = tuple(loop.size for loop in nest)
    words = math.prod(sizes)
    dense = all(
        loop.out_stride == stride or loop.size == 1
        for loop, stride in zip(nest, contiguous_strides(sizes, 1), strict=True)
    )
    wide = bool(operands.is_far) or max(words, 3 * plane, _furthest_index(nest)) >= NARROW_LIMIT
    variant = Variant(tuple(loop.map for loop in nest), word, wide, dense, operands.inline, numbers)
    has_runs = nest[-1].source_stride == nest[-1].step == 1
    fields = [
        words,
        has_runs,
        operands.loops.source_offset // source_word,
        operands.item_rank,
        plane,
    ]
    for loop in nest:
        values = _loop_values(loop, 64 if wide else 32)
        fields += [values[name] for name in loop_fields(variant, loop.map)]
    return _Fitted(variant, words, b"".join((n % 2**64).to_bytes(8, "little") for n in fields))


def _in_words(loops: Loops, word: int, source_word: int, factor_size: int) -> list[Loop]:
    """The loops with strides in words, and those within an item added."""
    nest = [
        loop._replace(
            source_stride=loop.source_stride // source_word,
            factor_stride=loop.factor_stride // factor_size,
            **{name: getattr(loop, name) // word for name in _IN_BYTES},
        )
        for loop in loops.loops
    ]
    period = (loops.constant_size or loops.itemsize) // word
    periods = loops.itemsize // word // period
    if periods > 1:
        nest.append(straight(periods, period, period))
    if period > 1 or not nest:
        nest.append(straight(period, 1, 1, 1))
    return nest


def _furthest_index(nest: list[Loop]) -> int:
    sizes, lengths = tuple(loop.size for loop in nest), tuple(max(loop.length, 1) for loop in nest)
    spans = [
        extent(sizes, tuple(loop.out_stride for loop in nest), 1),
        extent(lengths, tuple(loop.source_stride for loop in nest), 1),
        extent(sizes, tuple(loop.constant_stride for loop in nest), 1),
    ]
    positions = [
        abs(loop.start)
        + loop.size * loop.step
        + 2 * loop.length * (loop.map is not IDENTITY)
        + loop.copies
        for loop in nest
    ]
    return max(*positions, *(high - low for low, high in spans))


def _loop_values(loop: Loop, bits: int) -> dict[str, int]:
    values: dict[str, int] = loop._asdict()
    period = Axis(loop.map, loop.size, loop.length).period
    if period:  # the kernel divides only numbers that are not negative
        values["start"] = loop.start % period
    values["divisor"] = loop.copies if loop.map is REPEAT else period or 1
    for name in ("size", "divisor"):
        values[f"{name}_magic"], values[f"{name}_shift"] = division_constants(values[name], bits)
    return values
