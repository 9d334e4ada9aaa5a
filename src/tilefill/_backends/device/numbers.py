"""Writes the device function that converts one number, with the bits that NumPy gives.

It works on bits wherever a GPU's own instructions would give another NaN. The steps are those of
convert/numbers.h.
"""

import platform
from typing import NamedTuple

import numpy as np


class Numbers(NamedTuple):
    """The part of a conversion that goes into a kernel's source."""

    source: str  # one of NATIVE_TYPES
    result: str
    computes: bool
    divides: bool

    @property
    def working(self) -> str:
        return "float64" if self.result == "float64" else "float32"


C_TYPES = {
    **{"bool": "unsigned char", "int8": "signed char", "uint8": "unsigned char"},
    **{"int16": "short", "uint16": "unsigned short", "int32": "int", "uint32": "unsigned"},
    **{"int64": "i64", "uint64": "u64", "float16": "unsigned short", "bfloat16": "unsigned short"},
    **{"float32": "float", "float64": "double"},
}

# NumPy converts float16 with Arm's instructions, which quieten a NaN, and elsewhere in software.
_HALF_QUIET_BIT = 0x200 if platform.machine() in ("aarch64", "arm64") else 0
with np.errstate(invalid="ignore"):
    _NEW_NAN_IS_NEGATIVE = bool(np.signbit(np.float32(np.inf) - np.float32(np.inf)))

# Nothing may fuse two steps. CUDA's compiler never fuses these functions.
_ROUNDED_STEPS = """\
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#endif
#ifdef __CUDA_ARCH__
#define STEP(name, operator, a, b) name(a, b)
#else
#define STEP(name, operator, a, b) ((a) operator (b))
#endif
"""

_BETWEEN_FLOATS = """\
FUNCTION double widened(float x) {
  const u64 bits = bits_of_float(x);
  return x == x ? (double)x : double_of(bits >> 31 << 63 | (u64)0x7ff8 << 48 | bits << 41 >> 12);
}
FUNCTION float narrowed(double x) {
  const u64 bits = bits_of_double(x);
  return x == x ? (float)x : float_of((unsigned)(bits >> 63 << 31 | 0x7fc00000 | bits << 12 >> 41));
}
FUNCTION float odd_float_of_double(double x) {
  const float near = narrowed(x);
  const unsigned overshoots = x < 0 ? near < x : near > x, is_inexact = near < x || near > x;
  return float_of((bits_of_float(near) - overshoots) | is_inexact);
}
"""

_BFLOAT = """\
FUNCTION unsigned to_bfloat(float x) {
  const unsigned bits = bits_of_float(x);
  return (x == x ? bits + 0x7fff + (bits >> 16 & 1) : bits >> 31 << 31 | 0x7fc00000) >> 16;
}
/* A float whose last bit says if any were dropped, so that a second rounding is as good as one. */
FUNCTION float odd_float_of_integer(u64 size, bool is_negative) {
  float unit = is_negative ? -1.0f : 1.0f;
  for (; size >> 24; unit *= 2) size = size >> 1 | (size & 1);
  return (float)(unsigned)size * unit;
}
"""


def _functions_of(real: str) -> str:
    bits, width, fraction, bias = (
        ("u64", 64, 52, 1023) if real == "double" else ("unsigned", 32, 23, 127)
    )
    wider, finer = width - 16, fraction - 10

    def two_to_the(power: int) -> str:
        return f"(({bits}){bias + power} << {fraction})"

    infinity, quiet = two_to_the(bias + 1), f"({bits})1 << {fraction - 1}"
    return f"""\
typedef union {{ {real} real; {bits} bits; }} Both_{real};
FUNCTION {bits} bits_of_{real}({real} x) {{ Both_{real} both; both.real = x; return both.bits; }}
FUNCTION {real} {real}_of({bits} x) {{ Both_{real} both; both.bits = x; return both.real; }}

FUNCTION {real} {real}_of_half(unsigned x) {{
  const {bits} size = x & 0x7fff;
#ifdef __CUDA_ARCH__
  {real} number;
  asm("cvt.f{width}.f16 %0, %1;" : "={real[0]}"(number) : "h"((unsigned short)x));
  if (size <= 0x7c00) return number;
#endif
  {bits} bits = (size << {finer}) + {two_to_the(-15)};
  if (size >= 0x7c00) bits |= {infinity};
  if (size > 0x7c00) bits |= ({bits}){_HALF_QUIET_BIT} << {finer};
  if (size < 0x400) bits = bits_of_{real}(({real})(int)size * {real}_of({two_to_the(-24)}));
  return {real}_of(bits | ({bits})(x & 0x8000) << {wider});
}}

FUNCTION unsigned half_of_{real}({real} x) {{
#ifdef __CUDA_ARCH__
  unsigned short number;
  asm("cvt.rn.f16.f{width} %0, %1;" : "=h"(number) : "{real[0]}"(x));
  if (x == x) return number;
#endif
  const {bits} bits = bits_of_{real}(x), size = bits << 1 >> 1, kept = size >> {finer};
  const {bits} large = {two_to_the(fraction - 24)};
  {bits} made = (size - {two_to_the(-15)} + (({bits})1 << {finer - 1}) - 1 + (kept & 1)) >> {finer};
  if (size < {two_to_the(-14)}) made = bits_of_{real}({real}_of(size) + {real}_of(large)) - large;
  if (size >= {two_to_the(16)}) made = 0x7c00;
  if (size > {infinity}) made |= (kept & 0x3ff) | {_HALF_QUIET_BIT}, made += made == 0x7c00;
  return (unsigned)(made | bits >> {width - 1} << 15);
}}

/* What the host makes of a step on `a` and `b` that gave `x`. */
FUNCTION {real} {real}_as_on_host({real} a, {real} b, {real} x) {{
  if (x == x) return x;
  const {bits} fresh = ({bits}){int(_NEW_NAN_IS_NEGATIVE)} << {width - 1} | {infinity};
  return {real}_of((a != a ? bits_of_{real}(a) : b != b ? bits_of_{real}(b) : fresh) | {quiet});
}}
"""


def _as_real(x: str, source: str, real: str) -> str:
    if source == "float16":
        return f"{real}_of_half({x})"
    if source == "bfloat16":
        return _as_real(f"float_of((unsigned){x} << 16)", "float32", real)
    if source in ("float32", "float64") and C_TYPES[source] != real:
        return f"{'widened' if real == 'double' else 'narrowed'}({x})"
    return f"({real})({x} != 0)" if source == "bool" else f"({real}){x}"


def _as_word(x: str, source: str, result: str) -> str:
    if (source, result) == ("bfloat16", "float16"):
        number = f"half_of_float({_as_real(x, source, 'float')})"
        return f"({x} & 0x7fff) > 0x7f80 ? ({x} & 0x8000) | 0x7e00 : {number}"
    if (source, result) == ("float64", "bfloat16"):
        return f"to_bfloat(odd_float_of_double({x}))"
    if "int" in source and result == "bfloat16":
        return f"to_bfloat(odd_float_of_integer({x} < 0 ? -(u64){x} : (u64){x}, {x} < 0))"
    if result == "float16":
        real = "double" if source == "float64" else "float"
        return f"half_of_{real}({_as_real(x, source, real)})"
    if result == "bfloat16":
        return f"to_bfloat({_as_real(x, source, 'float')})"
    if result in ("float32", "float64"):
        return f"bits_of_{C_TYPES[result]}({_as_real(x, source, C_TYPES[result])})"
    value = _as_real(x, source, "float") if source.endswith("float16") else x
    return f"{value} != 0" if "bool" in (source, result) else f"({C_TYPES[result]}){value}"


def _arithmetic(real: str, divides: bool) -> list[str]:
    """A NaN survives every step, so only a NaN result needs them again, with the host's bits."""
    steps = [("mul", "*", "scale"), ("sub", "-", "mean"), ("div", "/", "deviation")][: 2 + divides]
    quick, careful = [], []
    for name, operator, factor in steps:
        step = f"STEP(__{real[0]}{name}_rn, {operator}, a, {factor})"
        quick.append(f"a = {step};")
        careful.append(f"  a = {real}_as_on_host(a, {factor}, {step});")
    return [f"{real} a = given;", *quick, "if (a != a) {", "  a = given;", *careful, "}"]


def definitions(numbers: Numbers) -> str:
    """`convert(x)` or `convert(x, scale, mean, deviation)`, which gives a Word, and Factor."""
    source, result, working = numbers.source, numbers.result, numbers.working
    real, factors, lines = C_TYPES[working], "", []
    if numbers.computes:
        factors = ", Factor scale, Factor mean, Factor deviation"
        lines = [f"const {real} given = {_as_real('x', source, real)};"]
        lines += _arithmetic(real, numbers.divides)
    word = _as_word("a", working, result) if numbers.computes else _as_word("x", source, result)
    # A device may have no doubles, so they are not named without need.
    doubles = _functions_of("double") + _BETWEEN_FLOATS if "float64" in (source, result) else ""
    body = "".join(f"  {line}\n" for line in [*lines, f"return (Word)({word});"])
    return f"""{_ROUNDED_STEPS}
{_functions_of("float")}{_BFLOAT}{doubles}
typedef {real} Factor;
FUNCTION Word convert(Source x{factors}) {{
{body}}}
"""
