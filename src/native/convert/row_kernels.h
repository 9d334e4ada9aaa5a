// The conversion kernels, written once over a vector of floats V that each instruction set
// supplies.
#pragma once

#include <utility>

#include "convert/numbers.h"

namespace tilefill {
namespace {

// Any pair of types. The loop is plain enough for the compiler to vectorise.
template <Type S, Type D>
void cast_rows(const Strip& strip) {
  const Size count = strip.count;
  unsigned overflows = 0;
  for (Size row = 0; row < strip.rows; ++row) {
    Byte* __restrict out = strip.out + row * strip.out_pitch;
    const Byte* __restrict source = strip.source + row * strip.source_pitch;
    for (Size i = 0; i < count; ++i) {
      const auto stored = load_number<Stored<S>>(source + i * kSize<S>);
      const auto number = converted<S, D>(stored);
      overflows |= has_overflowed<S, D>(stored, number);
      std::memcpy(out + i * kSize<D>, &number, kSize<D>);
    }
  }
  if (overflows) flag_overflow();
}

template <Type S>
bool row_fits(const Byte* row, Size count, Size stride, Range range) {
  const auto none = [=](auto misfit) {
    const auto at = [&](Size offset) {
      return misfit(value_of<S>(load_number<Stored<S>>(row + offset)));
    };
    decltype(at(0)) found = 0;
    if (stride == kSize<S>) {  // the same loop, in a form that the compiler vectorises
      for (Size i = 0; i < count; ++i) found |= at(i * kSize<S>);
    } else {
      for (Size i = 0; i < count; ++i) found |= at(i * stride);
    }
    return found == 0;
  };
  using Value = decltype(value_of<S>(0));
  if constexpr (std::is_floating_point_v<Value>) {
    using Bits = typename Format<Value>::Bits;
    const Value above = same_bits<Value>(Format<Value>::two_to_the(range.bits));
    const Value below = range.is_signed ? -above - 1 : -1;
    return none([=](Value x) { return Bits(x > below ? 0 : 1) | Bits(x < above ? 0 : 1); });
  } else {
    // Moved up by `lowest`, those that fit have no high bit set.
    using Bits = std::make_unsigned_t<Value>;
    constexpr int kOwnBits = 8 * sizeof(Value) - std::is_signed_v<Value>;
    const int bits = range.bits < kOwnBits ? range.bits : kOwnBits;
    const uint64_t lowest = range.is_signed && std::is_signed_v<Value> ? uint64_t(1) << bits : 0;
    const Bits high_bits = Bits(~(lowest + (~uint64_t(0) >> (64 - bits))));
    return none([=](Value x) { return Bits((Bits(x) + Bits(lowest)) & high_bits); });
  }
}

// A vector of one lane, for arithmetic that an instruction set has no vector for.
template <Type Working>
struct OneLane {
  using Reals = Stored<Working>;
  using CloseBytes = void;
  static constexpr Type kWorking = Working;
  static constexpr Size kLanes = 1;
  static constexpr bool kStreams = false;
  static constexpr bool has(Type) { return false; }

  template <Type>
  static Reals load(const Byte* source) {
    return load_number<Reals>(source);
  }
  template <Type, bool>
  static void store(Byte* out, Reals reals) {
    std::memcpy(out, &reals, sizeof reals);
  }
  static void prefetch(const Byte*) {}
  static Reals splat(Reals real) { return real; }
  static Reals multiply(Reals a, Reals b) { return a * b; }
  static Reals subtract(Reals a, Reals b) { return a - b; }
  static Reals divide(Reals a, Reals b) { return a / b; }
};

// Reads the vector that starts at an element of a row.
template <class V, Type S>
struct Neighbours {
  explicit Neighbours(Size) {}
  static constexpr Size step = kSize<S>;
  typename V::Reals operator()(const Byte* source) const { return V::template load<S>(source); }
};

template <class V, class Reader, Type D>
struct VectorKernels {
  using Reals = typename V::Reals;
  static constexpr Size kLanes = V::kLanes, kOut = kSize<D>, kFactor = kSize<V::kWorking>;
  static constexpr Size kLine = kCacheLine / kOut;  // in elements
  static constexpr Size kAhead = 2048;              // in bytes; a prefetch never faults

  // Elements `first` up to `end`, a vector's worth or more. `make(i)` is the vector that starts at
  // i.
  template <class Make>
  static void store_vectors(Byte* out, Size first, Size end, Make make) {
    for (Size i = first; i < end - kLanes; i += kLanes)
      V::template store<D, false>(out + i * kOut, make(i));
    V::template store<D, false>(out + (end - kLanes) * kOut, make(end - kLanes));
  }

  // Some of the line's worth of elements from `start`.
  template <class Make>
  static void store_some(Byte* out, Size first, Size end, Size start, Make make) {
    if (first == end) return;
    Byte line[kCacheLine];
    for (Size i = 0; i < kLine; i += kLanes)
      V::template store<D, false>(line + i * kOut, make(start + i));
    std::memcpy(out + first * kOut, line + (first - start) * kOut, (end - first) * kOut);
  }

  // Whole cache lines.
  template <bool Stream, class Make>
  static void store_lines(Byte* out, const Byte* source, Size step, Size first, Size end,
                          Make make) {
    for (; first < end; first += kLine) {
      V::prefetch(source + first * step + kAhead);
      if (!Stream) V::prefetch(out + first * kOut + kAhead);
      for (Size i = 0; i < kLine; i += kLanes)
        V::template store<D, Stream>(out + (first + i) * kOut, make(first + i));
    }
  }

  // `step_for(row)` gives the function that finishes a vector, from it and its first element's
  // index.
  template <class StepFor>
  static void write_rows(const Strip& strip, StepFor step_for) {
    const Reader read(strip.source_step);
    const Size rows = strip.rows, count = strip.count, out_pitch = strip.out_pitch,
               source_pitch = strip.source_pitch;
    Byte* out = strip.out;
    const Byte* source = strip.source;
    const auto row_maker = [&](Size row) {
      return [=, step = step_for(row)](Size i) { return step(read(source + i * read.step), i); };
    };
    const bool is_aligned = (reinterpret_cast<uintptr_t>(out) | out_pitch) % kOut == 0;
    if (!V::kStreams || count < 4 * kLine || !is_aligned) {
      for (Size row = 0; row < rows; ++row, out += out_pitch, source += source_pitch) {
        V::prefetch(out + kAhead);
        store_vectors(out, 0, count, row_maker(row));
      }
      return;
    }
    for (Size row = 0; row < rows; ++row, out += out_pitch, source += source_pitch) {
      const auto make = row_maker(row);
      const Size head = -reinterpret_cast<uintptr_t>(out) % kCacheLine / kOut;
      const Size tail = head + (count - head) / kLine * kLine;
      if (strip.stream) {  // a line that is streamed must get no plain store
        store_some(out, 0, head, 0, make);
        store_lines<true>(out, source, read.step, head, tail, make);
        store_some(out, tail, count, count - kLine, make);
      } else {
        if (head) store_vectors(out, 0, kLine, make);
        store_lines<false>(out, source, read.step, head, tail, make);
        if (tail < count) store_vectors(out, count - kLine, count, make);
      }
    }
  }

  static void cast(const Strip& strip) {
    write_rows(strip, [](Size) { return [](Reals x, Size) { return x; }; });
  }

  // Multiplying by 1 and subtracting 0 change nothing, so only the slow division is ever skipped.
  template <bool Divides>
  static Reals formula(Reals x, Reals scale, Reals mean, Reals deviation) {
    x = V::subtract(V::multiply(x, scale), mean);
    return Divides ? V::divide(x, deviation) : x;
  }

  static void compute(const Strip& strip) {
    strip.divides ? compute_rows<true>(strip) : compute_rows<false>(strip);
  }

  template <bool Divides>
  static void compute_rows(const Strip& strip) {
    const Byte* const factors = strip.factors;
    const Size pitch = strip.factor_pitch, plane = strip.factor_plane;
    if (strip.factors_vary) {
      return write_rows(strip, [=](Size row) {
        return [=, first = factors + row * pitch](Reals x, Size i) {
          const auto at = [=](Size k) {
            return V::template load<V::kWorking>(first + k * plane + i * kFactor);
          };
          return formula<Divides>(x, at(0), at(1), at(2));
        };
      });
    }
    write_rows(strip, [=](Size row) {
      const auto at = [=](Size k) {
        return V::splat(load_number<Stored<V::kWorking>>(factors + row * pitch + k * plane));
      };
      return [scale = at(0), mean = at(1), deviation = at(2)](Reals x, Size) {
        return formula<Divides>(x, scale, mean, deviation);
      };
    });
  }
};

template <ConvertRows Close, ConvertRows Far>
void either(const Strip& strip) {
  strip.source_step >= -2 && strip.source_step <= 2 ? Close(strip) : Far(strip);
}

// Between integers that fit, only the result's width matters, so such pairs share their code.
constexpr Type as_signed(Type type) {
  return type >= Type::I8 && type <= Type::U64 ? Type((int(type) - 1) | 1) : type;
}

template <class V, Type S, Type D>
constexpr void add_pair(Converters& table) {
  constexpr int s = int(S), d = int(D);
  table.fits[s] = row_fits<S>;
  if constexpr (V::has(S) && V::has(D) && D >= Type::F16) {
    using Own = VectorKernels<V, Neighbours<V, S>, D>;
    // On their way through float32, these would be rounded twice or get another NaN.
    constexpr bool kDirect = S == D || (D == Type::BF16 && (S == Type::I32 || S == Type::U32)) ||
                             (S == Type::BF16 && D == Type::F16);
    table.cast[s][d] = kDirect ? cast_rows<S, D> : Own::cast;
    table.compute[s][d] = Own::compute;
    table.streams[s][d] = V::kStreams;
    if constexpr (S == Type::U8 && !std::is_void_v<typename V::CloseBytes>) {
      using Close = VectorKernels<V, typename V::CloseBytes, D>;
      using Far = VectorKernels<V, typename V::FarBytes, D>;
      table.cast_spaced[d] = either<Close::cast, Far::cast>;
      table.compute_spaced[d] = either<Close::compute, Far::compute>;
    }
  } else {
    table.cast[s][d] = cast_rows<S, (S < Type::F16 ? as_signed(D) : D)>;
    if constexpr (S == D && D >= Type::F32)
      table.compute[s][d] = VectorKernels<OneLane<D>, Neighbours<OneLane<D>, D>, D>::compute;
  }
}

template <class V, int... Pairs>
constexpr Converters table_of(std::integer_sequence<int, Pairs...>) {
  Converters table{};
  (add_pair<V, Type(Pairs / kTypes), Type(Pairs % kTypes)>(table), ...);
  return table;
}

template <class V>
constexpr Converters converters() {
  return table_of<V>(std::make_integer_sequence<int, kTypes * kTypes>{});
}

}  // namespace
}  // namespace tilefill
