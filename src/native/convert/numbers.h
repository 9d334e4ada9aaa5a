// One number at a time, with the bits that NumPy's astype gives, or ml_dtypes' for bfloat16.
// Everything has internal linkage, for the reason given in isa/row_kernels.h.
#pragma once

#include <cfenv>
#include <cstring>
#include <type_traits>

#include "convert/kernels.h"

namespace tilefill {
namespace {

template <Type T>
constexpr Size kSize = kSizeOf[int(T)];

template <int Index, class First, class... Rest>
struct Nth : Nth<Index - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using type = First;
};

template <Type T>
using Stored = typename Nth<int(T), uint8_t, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t,
                            int64_t, uint64_t, uint16_t, uint16_t, float, double>::type;

template <class Number>
inline Number load_number(const void* address) {
  Number number;
  std::memcpy(&number, address, sizeof number);
  return number;
}

template <class To, class From>
inline To same_bits(From from) {
  return load_number<To>(&from);
}

// NumPy converts float16 with Arm's instructions, which quieten a signalling NaN, and elsewhere in
// software, which does not.
constexpr unsigned kHalfQuietBit = kIsArm64 ? 0x200 : 0;

template <class Real>
struct Format {
  static constexpr bool kIsDouble = sizeof(Real) == 8;
  using Bits = std::conditional_t<kIsDouble, uint64_t, uint32_t>;
  static constexpr int kFraction = kIsDouble ? 52 : 23, kBias = kIsDouble ? 1023 : 127;
  // How many more bits than float16 it has in all, and in its fraction.
  static constexpr int kWider = 8 * sizeof(Real) - 16, kFiner = kFraction - 10;
  static constexpr Bits kSign = Bits(0x8000) << kWider;
  static constexpr Bits two_to_the(int power) { return Bits(kBias + power) << kFraction; }
  static constexpr Bits kInfinity = two_to_the(kBias + 1);
};

template <class Real>
inline Real from_half(uint16_t half) {
  using F = Format<Real>;
  using Bits = typename F::Bits;
  const Bits magnitude = half & 0x7fff;
  Bits bits = (magnitude << F::kFiner) + F::two_to_the(-15);
  if (magnitude >= 0x7c00) bits |= F::kInfinity;
  if (magnitude > 0x7c00) bits |= Bits(kHalfQuietBit) << F::kFiner;
  if (magnitude < 0x400) bits = same_bits<Bits>(Real(int(magnitude)) * Real(0x1p-24));
  return same_bits<Real>(bits | Bits(half & 0x8000) << F::kWider);
}

template <class Real>
inline uint16_t to_half(Real real) {
  using F = Format<Real>;
  using Bits = typename F::Bits;
  const Bits bits = same_bits<Bits>(real), magnitude = bits & ~F::kSign;
  const Bits kept = magnitude >> F::kFiner;
  Bits half;
  if (magnitude > F::kInfinity) {
    half = 0x7c00 | (kept & 0x3ff) | kHalfQuietBit;
    half += half == 0x7c00;  // a NaN whose payload was all cut off
  } else if (magnitude >= F::two_to_the(16)) {
    half = 0x7c00;
  } else if (magnitude < F::two_to_the(-14)) {
    // Added to a number whose last bit is worth 2^-24, it is rounded to a subnormal float16.
    constexpr Bits kLarge = F::two_to_the(F::kFraction - 24);
    half = same_bits<Bits>(same_bits<Real>(magnitude) + same_bits<Real>(kLarge)) - kLarge;
  } else {
    const Bits to_nearest_even = (Bits(1) << (F::kFiner - 1)) - 1 + (kept & 1);
    half = (magnitude - F::two_to_the(-15) + to_nearest_even) >> F::kFiner;
  }
  return uint16_t(half | (bits & F::kSign) >> F::kWider);
}

inline uint16_t to_bfloat(float real) {
  const uint32_t bits = same_bits<uint32_t>(real);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1), nan = (bits & 1u << 31) | 0x7fc00000;
  return uint16_t((real != real ? nan : rounded) >> 16);
}

// Rounds towards an odd last bit, so that a second rounding gives what one alone would.
template <class Number>
inline float to_odd_float(Number number) {
  if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
    if (number > Number(1) << 53 || int64_t(number) < -(int64_t(1) << 53))
      number = (number & ~Number(0x7ff)) | ((number & 0x7ff) ? 0x800 : 0);
  }
  const double exact = double(number), near = float(exact);
  const uint32_t overshoots = exact < 0 ? near < exact : near > exact;
  const uint32_t is_inexact = near < exact || near > exact;
  return same_bits<float>((same_bits<uint32_t>(float(exact)) - overshoots) | is_inexact);
}

// The value of an element, in a type that C++ has.
template <Type S>
inline auto value_of(Stored<S> stored) {
  if constexpr (S == Type::Bool)
    return uint8_t(stored != 0);
  else if constexpr (S == Type::F16)
    return from_half<float>(stored);
  else if constexpr (S == Type::BF16)
    return same_bits<float>(uint32_t(stored) << 16);
  else
    return stored;
}

// The least number that rounds to infinity as a bfloat16.
constexpr float kBeyondBfloat = 0x1.ffp127f;

// We round to the 16-bit floats in software, so the processor does not notice their overflow.
inline void flag_overflow() { std::feraiseexcept(FE_OVERFLOW); }

// Whether the rounding to `result` made a finite element infinite.
template <Type S, Type D>
inline bool has_overflowed(Stored<S> stored, Stored<D> result) {
  if constexpr (D != Type::F16 && D != Type::BF16) {
    return false;
  } else {
    const bool is_infinite = (result & 0x7fff) == (D == Type::F16 ? 0x7c00 : 0x7f80);
    const auto value = value_of<S>(stored);
    return is_infinite & (value - value == 0);
  }
}

template <Type S, Type D>
inline Stored<D> converted(Stored<S> stored) {
  if constexpr (S == D)
    return stored;
  else if constexpr (S == Type::F16 && D == Type::F64)
    return from_half<double>(stored);
  else if constexpr (S == Type::F64 && D == Type::F16)
    return to_half(stored);
  else if constexpr (S == Type::BF16 && D == Type::F16)
    return (stored & 0x7fff) > 0x7f80 ? (stored & 0x8000) | 0x7e00 : to_half(value_of<S>(stored));
  else if constexpr (D == Type::BF16 && kSize<S> >= 4 && S != Type::F32)
    return to_bfloat(to_odd_float(stored));
  else if constexpr (D == Type::F16)
    return to_half(float(value_of<S>(stored)));
  else if constexpr (D == Type::BF16)
    return to_bfloat(float(value_of<S>(stored)));
  else if constexpr (D == Type::Bool)
    return value_of<S>(stored) != 0;
  else
    return Stored<D>(value_of<S>(stored));
}

}  // namespace
}  // namespace tilefill
