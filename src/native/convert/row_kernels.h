// The conversion kernels, written once over a vector of floats V that each instruction set
// supplies.
#pragma once

#include <utility>

#include "convert/numbers.h"

namespace tilefill {
namespace {

// Or-s together something of each value that it is shown, which then tells whether all surely fit.
template <Type S>
class RangeCheck {
  using Value = decltype(value_of<S>(0));
  static constexpr bool kIsReal = std::is_floating_point_v<Value>;
  using Bits = Stored<sizeof(Value) == 8   ? Type::U64
                      : sizeof(Value) == 4 ? Type::U32
                      : sizeof(Value) == 2 ? Type::U16
                                           : Type::U8>;

 public:
  explicit RangeCheck(Range range) {
    if constexpr (kIsReal) {
      above_ = same_bits<Value>(Format<Value>::two_to_the(range.bits));
      below_ = range.is_signed ? -above_ - 1 : -1;
    } else {
      // Moved up by `lowest`, those that fit have no high bit set.
      constexpr int kOwnBits = 8 * sizeof(Value) - std::is_signed_v<Value>;
      const int bits = range.bits < kOwnBits ? range.bits : kOwnBits;
      lowest_ = range.is_signed && std::is_signed_v<Value> ? Bits(1) << bits : 0;
      bad_bits_ = Bits(~(lowest_ + (~uint64_t(0) >> (64 - bits))));
    }
  }

  void see(Stored<S> stored) {
    const Value x = value_of<S>(stored);
    if constexpr (kIsReal) {
      seen_ |= Bits(x > below_ ? 0 : 1) | Bits(x < above_ ? 0 : 1);
    } else {
      seen_ |= Bits(Bits(x) + lowest_);
    }
  }
  bool all_fit() const { return (seen_ & bad_bits_) == 0; }

 private:
  Value above_ = 0, below_ = 0;
  Bits lowest_ = 0, bad_bits_ = 1, seen_ = 0;
};

// Any pair of types. The loop is plain enough for the compiler to vectorise.
template <Type S, Type D>
void cast_rows(const Strip& strip) {
  // Only a wider type holds every value of an unsigned one. No unsigned type holds a signed one.
  constexpr bool kIsChecked =
      D != Type::Bool && D < Type::F16 && S != Type::Bool &&
      (S >= Type::F16 || kSize<S> >= kSize<D> || std::is_signed_v<Stored<S>>);
  RangeCheck<S> check(kIsChecked ? strip.range : Range{1, false});
  const Size count = strip.count;
  unsigned overflows = 0;
  for (Size row = 0; row < strip.rows; ++row) {
    Byte* __restrict out = strip.out + row * strip.out_pitch;
    const Byte* __restrict source = strip.source + row * strip.source_pitch;
    for (Size i = 0; i < count; ++i) {
      const auto stored = load_number<Stored<S>>(source + i * kSize<S>);
      const auto number = converted<S, D>(stored);
      overflows |= has_overflowed<S, D>(stored, number);
      if constexpr (kIsChecked) check.see(stored);
      std::memcpy(out + i * kSize<D>, &number, kSize<D>);
    }
  }
  if (overflows || !check.all_fit()) flag_overflow();
}

template <Type S>
bool row_fits(const Byte* row, Size count, Size stride, Range range) {
  RangeCheck<S> check(range);
  if (stride == kSize<S>) {  // the same loop, in a form that the compiler vectorises
    for (Size i = 0; i < count; ++i) check.see(load_number<Stored<S>>(row + i * kSize<S>));
  } else {
    for (Size i = 0; i < count; ++i) check.see(load_number<Stored<S>>(row + i * stride));
  }
  return check.all_fit();
}

// A vector of one lane, for arithmetic that an instruction set has no vector for.
template <Type Working>
struct OneLane {
  using Reals = Stored<Working>;
  using CloseBytes = void;
  static constexpr Type kWorking = Working;
  static constexpr Size kLanes = 1;
  static constexpr bool kStreams = false, kStoresTwo = false;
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

enum class Factors { None, ForEachRow, ForEachElement };

// Multiplying by 1 and subtracting 0 change nothing, so only the slow division is ever skipped.
template <class V, class Reader, Type D, Factors F, bool Divides>
class VectorRows {
 public:
  static void write(const Strip& strip) {
    const bool is_aligned = (reinterpret_cast<uintptr_t>(strip.out) | strip.out_pitch) % kOut == 0;
    if (strip.count <= 2 * kLanes) return write_short(strip);
    if constexpr (V::kStreams) {
      if (strip.count >= 4 * kLine && is_aligned) return write_long(strip);
    }
    write_unaligned(strip);
  }

 private:
  using Reals = typename V::Reals;
  static constexpr Size kLanes = V::kLanes, kOut = kSize<D>, kFactor = kSize<V::kWorking>;
  static constexpr Size kLine = kCacheLine / kOut;  // in elements

  // It is a local of each kernel, and so lives in registers.
  explicit VectorRows(const Strip& s)
      : read_(s.source_step),
        out_(s.out),
        source_(s.source),
        factors_(s.factors),
        plane_(s.factor_plane) {}

  template <class Body>
  void for_each_row(const Strip& s, Body body) {
    const Size out_pitch = s.out_pitch, source_pitch = s.source_pitch, pitch = s.factor_pitch;
    for (Size rest = s.rows; rest > 0; --rest) {
      if constexpr (F == Factors::ForEachRow) {
        for (Size k = 0; k < 3; ++k)
          held_[k] = V::splat(load_number<Stored<V::kWorking>>(factors_ + k * plane_));
      }
      body();
      out_ += out_pitch, source_ += source_pitch;
      if (F != Factors::None) factors_ += pitch;
    }
  }

  // The vector that starts at element `i` of the row.
  Reals make(Size i) const {
    const Reals x = read_(source_ + i * read_.step);
    if constexpr (F == Factors::None) {
      return x;
    } else {
      const auto factor = [&](Size k) {
        return F == Factors::ForEachRow
                   ? held_[k]
                   : V::template load<V::kWorking>(factors_ + k * plane_ + i * kFactor);
      };
      const Reals centred = V::subtract(V::multiply(x, factor(0)), factor(1));
      return Divides ? V::divide(centred, factor(2)) : centred;
    }
  }

  void store(Size i) const { V::template store<D, false>(out_ + i * kOut, make(i)); }

  template <bool Stream = false>
  void store_two(Byte* to, Size i) const {
    if constexpr (kOut == 2 && V::kStoresTwo) {
      V::template store<D, Stream>(to, make(i), make(i + kLanes));
    } else {
      V::template store<D, Stream>(to, make(i));
      V::template store<D, Stream>(to + kLanes * kOut, make(i + kLanes));
    }
  }

  template <bool Stream>
  void store_line(Byte* to, Size first) const {
    for (Size i = 0; i < kLine; i += 2 * kLanes) store_two<Stream>(to + i * kOut, first + i);
  }

  template <bool Stream>
  void store_lines(Size first, Size end) const {
    for (Size i = first; i < end; i += kLine) {
      V::prefetch(source_ + i * read_.step);
      if (!Stream) V::prefetch(out_ + i * kOut);
      store_line<Stream>(out_ + i * kOut, i);
    }
  }

  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_short(const Strip& strip) {
    VectorRows rows(strip);
    const Size last = strip.count - kLanes;
    rows.for_each_row(strip, [&] {
      V::prefetch(rows.out_);
      rows.store(0);
      if (last) rows.store(last);
    });
  }

  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_unaligned(const Strip& strip) {
    VectorRows rows(strip);
    const Size count = strip.count;
    rows.for_each_row(strip, [&] {
      Size i = 0;
      for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
        V::prefetch(rows.out_ + i * kOut);
        rows.store_two(rows.out_ + i * kOut, i);
      }
      if (i + kLanes < count) rows.store(i);
      if (i < count) rows.store(count - kLanes);
    });
  }

  // Whole lines of the output, and then the parts of lines at the row's two ends.
  TILEFILL_FLATTEN TILEFILL_NOINLINE static void write_long(const Strip& strip) {
    VectorRows rows(strip);
    const Size count = strip.count;
    const bool streams = strip.stream;
    rows.for_each_row(strip, [&] {
      Byte* const out = rows.out_;
      const Size head = -reinterpret_cast<uintptr_t>(out) % kCacheLine / kOut;
      const Size tail = head + (count - head) / kLine * kLine;
      streams ? rows.template store_lines<true>(head, tail)
              : rows.template store_lines<false>(head, tail);
      const Size ends[][3] = {{0, head, 0}, {tail, count, count - kLine}};
      TILEFILL_NO_UNROLL
      for (const auto& [first, end, start] : ends) {
        if (first == end) continue;
        Byte line[kCacheLine];  // a streamed line must get no plain store
        rows.template store_line<false>(streams ? line : out + start * kOut, start);
        if (streams)
          std::memcpy(out + first * kOut, line + (first - start) * kOut, (end - first) * kOut);
      }
    });
  }

  const Reader read_;
  Byte* out_;
  const Byte *source_, *factors_;
  const Size plane_;
  Reals held_[3] = {};  // the row's scale, mean and deviation
};

template <class V, class Reader, Type D>
struct VectorKernels {
  template <Factors F, bool Divides>
  using Rows = VectorRows<V, Reader, D, F, Divides>;

  static void cast(const Strip& strip) { Rows<Factors::None, false>::write(strip); }
  static void compute(const Strip& strip) {
    strip.divides ? compute_rows<true>(strip) : compute_rows<false>(strip);
  }

  template <bool Divides>
  static void compute_rows(const Strip& strip) {
    strip.factors_vary ? Rows<Factors::ForEachElement, Divides>::write(strip)
                       : Rows<Factors::ForEachRow, Divides>::write(strip);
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
    table.has_vectors[s][d] = !kDirect;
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
