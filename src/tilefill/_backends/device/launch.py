"""Fits a plan to a kernel variant and packs its parameters. Knows neither CUDA nor SYCL."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._layout import contiguous_strides, extent
from ..._lowering import Loop, Loops, Strides, lower, straight
from ..._operands import Batch, DeviceArray, address_range
from ..._plan import IDENTITY, ITEMS, REPEAT, Axis, Plan
from ..._tilefill_native import Counts
from .source import CALL_FIELDS, INLINE_BYTES, Variant, loop_fields

# Indices up to here are 32 bits wide, with room for the pieces that overhang the end.
NARROW_LIMIT = 2**31 - 64

# submit(queue, variant, parameters, pieces, what must outlive the kernel)
Submit = Callable[[Any, Variant, bytes, int, list[Any]], None]
_pack_call = struct.Struct(f"<{len(CALL_FIELDS)}q").pack


def division_constants(divisor: int, bits: int) -> tuple[int, int]:
    """n // divisor is (high half of n * magic, plus n) >> shift, for n below 2**(bits - 1)."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << bits) // divisor + 1, shift


class _Shaped(NamedTuple):
    """The loops for one kind of host operand."""

    loops: Loops
    copies: int  # how often that operand is repeated, to allow wider words
    alignment: int  # or-ed together: everything that the word size must divide


class _Fitted(NamedTuple):
    variant: Variant
    words: int
    parameters: bytes


class DeviceLaunch:
    def __init__(self, plan: Plan, strides: Strides, submit: Submit) -> None:
        self._plan, self._strides, self._submit = plan, strides, submit
        self._shaped: dict[str, _Shaped] = {}
        self._fitted: dict[tuple[Any, ...], _Fitted] = {}

    def __call__(self, out: DeviceArray, source: Any, constant: Any, counts: Counts | None) -> None:
        on_host = (
            "source"
            if type(source) is np.ndarray
            else "constant"
            if type(constant) is np.ndarray
            else ""
        )
        loops, copies, alignment = self._shaped.get(on_host) or self._shape(
            on_host, source, constant
        )
        keep, values, inline = [out.owner], b"", ""
        if on_host:
            host = source if on_host == "source" else constant
            if host.nbytes * copies <= INLINE_BYTES:
                inline, values = on_host, (host.tobytes() * copies).ljust(INLINE_BYTES, b"\0")
                placed = DeviceArray(0, (), (), host.dtype, out.device, None)
            else:
                placed = out.device.upload(_as_bytes(host, copies))
            source, constant = (placed, constant) if on_host == "source" else (source, placed)

        table, source_address, reach, item_rank, bounds = None, 0, 0, 0, (0, 0)
        if isinstance(source, Batch):
            table, item_rank = source.items.table(), len(source.shape) - 1
            lengths, strides = table[:, 1 : 1 + item_rank], table[:, 1 + item_rank :]
            ragged = sum(loop.map > ITEMS for loop in loops.loops)
            strides[lengths <= 1] = 0
            alignment |= int(
                np.bitwise_or.reduce(table[:, 0])
                | np.bitwise_or.reduce(strides[:, :ragged], axis=None)
            )
            reach = int((lengths * np.maximum(np.abs(strides), 1)).sum(axis=1).max())
            keep.append(source.items)
        else:
            source_address = source.address + loops.source_offset
            keep.append(source.owner)
        if counts is not None:
            # Another thread may have changed the counts, and the kernel's search relies on the end.
            table = np.cumsum(counts.values)
            table[-1] = counts.total
        constant_address = 0
        if loops.constant_size:
            constant_address = constant.address + loops.constant_offset
            keep.append(constant.owner)

        out_address = out.address + loops.out_offset
        alignment |= 16 | out_address | source_address | constant_address
        word = alignment & -alignment
        key = (on_host, word, inline, reach >= NARROW_LIMIT)
        variant, words, parameters = self._fitted.get(key) or self._fit(key, loops, item_rank)

        table_address = 0
        if table is not None:
            if isinstance(source, Batch):
                table[:, 1 + item_rank :] //= word
            uploaded = out.device.upload(table)
            table_address = uploaded.address
            keep.append(uploaded.owner)
        if inline == "source":
            source_address //= word
        elif word <= 2 and not isinstance(source, Batch):
            bounds = address_range(source)
        if inline == "constant":
            constant_address //= word
        per_piece = variant.words_per_piece
        head = out_address // word % per_piece
        pieces = -(-(head + words) // per_piece)
        call = _pack_call(
            out_address, source_address, constant_address, table_address, *bounds, head, pieces
        )
        packed = values + call + parameters
        self._submit(out.device.queue(), variant, packed + bytes(-len(packed) % 16), pieces, keep)

    def _shape(self, on_host: str, source: Any, constant: Any) -> _Shaped:
        strides = self._strides
        if on_host:  # it reaches the device in C order
            host = source if on_host == "source" else constant
            given, packed = getattr(strides, on_host), contiguous_strides(host.shape, host.itemsize)
            packed = ((0,) * len(given) + packed)[len(packed) :]
            lengths = ((1,) * len(given) + host.shape)[len(host.shape) :]
            packed = tuple(s * (n > 1) for s, n in zip(packed, lengths, strict=True))
            strides = (
                strides._replace(source=packed)
                if on_host == "source"
                else strides._replace(constant=packed)
            )
        loops, copies = lower(self._plan, strides), 1
        # A value of 1 or 3 bytes becomes one of 16 or 48, if whole copies of that fit.
        if on_host == "constant" and 0 < constant.nbytes == loops.constant_size:
            copies = math.gcd(
                loops.itemsize // loops.constant_size, 16 // math.gcd(16, loops.constant_size)
            )
            loops = loops._replace(constant_size=loops.constant_size * copies)
        elif on_host == "source" and source.nbytes == loops.itemsize and loops.loops:
            *outer, last = loops.loops
            if last.map is IDENTITY and last.out_stride == loops.itemsize:
                copies = math.gcd(last.size, 16 // math.gcd(16, loops.itemsize))
                wider = straight(last.size // copies, last.out_stride * copies, 0)
                loops = loops._replace(loops=(*outer, wider), itemsize=loops.itemsize * copies)
        alignment = loops.itemsize | loops.constant_size | loops.source_offset
        for loop in loops.loops:
            alignment |= (
                loop.out_stride
                | loop.source_stride
                | loop.constant_stride
                | loop.before
                | loop.after
            )
        shaped = self._shaped[on_host] = _Shaped(loops, copies, alignment)
        return shaped

    def _fit(self, key: tuple[Any, ...], loops: Loops, item_rank: int) -> _Fitted:
        _, word, inline, wide = key
        nest = _in_words(loops, word)
        sizes = tuple(loop.size for loop in nest)
        words = math.prod(sizes)
        dense = all(
            loop.out_stride == stride or loop.size == 1
            for loop, stride in zip(nest, contiguous_strides(sizes, 1), strict=True)
        )
        wide = wide or max(words, _furthest_index(nest)) >= NARROW_LIMIT
        variant = Variant(tuple(loop.map for loop in nest), word, wide, dense, inline)
        has_runs = nest[-1].source_stride == nest[-1].step == 1
        fields = [words, has_runs, loops.source_offset // word, item_rank]
        for loop in nest:
            values = _loop_values(loop, 64 if wide else 32)
            fields += [values[name] for name in loop_fields(variant, loop.map)]
        packed = b"".join((field % 2**64).to_bytes(8, "little") for field in fields)
        fitted = self._fitted[key] = _Fitted(variant, words, packed)
        return fitted


def _as_bytes(host: NDArray[Any], copies: int) -> NDArray[np.uint8]:
    flat = np.ascontiguousarray(host).reshape(-1).view(np.uint8)
    return flat if copies == 1 else np.tile(flat, copies)


def _in_words(loops: Loops, word: int) -> list[Loop]:
    """The loops with strides in words, and those within an item added."""
    nest = [Loop(*loop[:6], *(value // word for value in loop[6:])) for loop in loops.loops]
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
    period = Axis(*loop[:6]).period
    if period:  # the kernel divides only numbers that are not negative
        values["start"] = loop.start % period
    values["divisor"] = loop.copies if loop.map is REPEAT else period or 1
    for name in ("size", "divisor"):
        values[f"{name}_magic"], values[f"{name}_shift"] = division_constants(values[name], bits)
    return values
