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
  for (Size row = 0; row < strip.rows; ++row) {
    Byte* __restrict out = strip.out + row * strip.out_pitch;
    const Byte* __restrict source = strip.source + row * strip.source_pitch;
    for (Size i = 0; i < count; ++i) {
      const auto number = converted<S, D>(load_number<Stored<S>>(source + i * kSize<S>));
      std::memcpy(out + i * kSize<D>, &number, kSize<D>);
    }
  }
}

// A vector of one lane, for arithmetic that an instruction set has no vector for.
template <Type Working>
struct OneLane {
  using Reals = Stored<Working>;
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
  static Reals splat(Reals real) { return real; }
  static Reals multiply(Reals a, Reals b) { return a * b; }
  static Reals subtract(Reals a, Reals b) { return a - b; }
  static Reals divide(Reals a, Reals b) { return a / b; }
};

template <class V, Type S, Type D>
struct VectorKernels {
  using Reals = typename V::Reals;
  static constexpr Size kLanes = V::kLanes, kOut = kSize<D>, kFactor = kSize<V::kWorking>;
  static constexpr Size kLine = kCacheLine / kOut;  // in elements

  // Elements `first` up to `end` of a row of `count`, where `make(i)` is the vector that starts at
  // i.
  template <class Make>
  static void store_part(Byte* out, Size first, Size end, Size count, Make make) {
    if (end - first >= kLanes) {
      for (Size i = first; i < end - kLanes; i += kLanes)
        V::template store<D, false>(out + i * kOut, make(i));
      V::template store<D, false>(out + (end - kLanes) * kOut, make(end - kLanes));
    } else if (first < end) {
      Byte whole[kLanes * kOut];
      const Size start = first + kLanes <= count ? first : count - kLanes;
      V::template store<D, false>(whole, make(start));
      std::memcpy(out + first * kOut, whole + (first - start) * kOut, (end - first) * kOut);
    }
  }

  // `step(x, i)` finishes the vector that starts at element i.
  template <class Step>
  static void write_row(const Strip& strip, Size row, Step step) {
    Byte* const out = strip.out + row * strip.out_pitch;
    const Byte* const source = strip.source + row * strip.source_pitch;
    const auto make = [=](Size i) { return step(V::template load<S>(source + i * kSize<S>), i); };
    const Size count = strip.count, to_line = -reinterpret_cast<uintptr_t>(out) % kCacheLine;
    Size done = 0;
    if (V::kStreams && strip.stream && count >= 4 * kLine && to_line % kOut == 0) {
      store_part(out, 0, done = to_line / kOut, count, make);
      for (; done + kLine <= count; done += kLine) {
        for (Size i = 0; i < kLine; i += kLanes)
          V::template store<D, true>(out + (done + i) * kOut, make(done + i));
      }
    }
    store_part(out, done, count, count, make);
  }

  static void cast(const Strip& strip) {
    for (Size row = 0; row < strip.rows; ++row)
      write_row(strip, row, [](Reals x, Size) { return x; });
  }

  // Multiplying by 1 and subtracting 0 change nothing, so only the slow division is ever skipped.
  static Reals formula(Reals x, Reals scale, Reals mean, Reals deviation, bool divides) {
    x = V::subtract(V::multiply(x, scale), mean);
    return divides ? V::divide(x, deviation) : x;
  }

  static void compute(const Strip& strip) {
    const Size plane = strip.factor_plane;
    const bool divides = strip.divides;
    for (Size row = 0; row < strip.rows; ++row) {
      const Byte* const factors = strip.factors + row * strip.factor_pitch;
      if (strip.factors_vary) {
        write_row(strip, row, [=](Reals x, Size i) {
          const auto at = [=](Size k) {
            return V::template load<V::kWorking>(factors + k * plane + i * kFactor);
          };
          return formula(x, at(0), at(1), at(2), divides);
        });
      } else {
        const auto at = [=](Size k) {
          return V::splat(load_number<Stored<V::kWorking>>(factors + k * plane));
        };
        write_row(strip, row,
                  [scale = at(0), mean = at(1), deviation = at(2), divides](Reals x, Size) {
                    return formula(x, scale, mean, deviation, divides);
                  });
      }
    }
  }
};

// Between integers that fit, only the result's width matters, so such pairs share their code.
constexpr Type as_signed(Type type) {
  return type >= Type::I8 && type <= Type::U64 ? Type((int(type) - 1) | 1) : type;
}

template <class V, Type S, Type D>
constexpr void add_pair(Converters& table) {
  constexpr int s = int(S), d = int(D);
  if constexpr (V::has(S) && V::has(D) && D >= Type::F16) {
    // On their way through float32, these would be rounded twice or get another NaN.
    constexpr bool kDirect = S == D || (D == Type::BF16 && (S == Type::I32 || S == Type::U32)) ||
                             (S == Type::BF16 && D == Type::F16);
    table.cast[s][d] = kDirect ? cast_rows<S, D> : VectorKernels<V, S, D>::cast;
    table.compute[s][d] = VectorKernels<V, S, D>::compute;
    table.streams[s][d] = V::kStreams;
  } else {
    table.cast[s][d] = cast_rows<S, (S < Type::F16 ? as_signed(D) : D)>;
    if constexpr (S == D && D >= Type::F32)
      table.compute[s][d] = VectorKernels<OneLane<D>, D, D>::compute;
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
