#include "convert/ranges.h"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "convert/numbers.h"

namespace tilefill {
namespace {

// An integer type holds the numbers below 2^bits, down to 0 or, if it is signed, to -2^bits.
struct Range {
  int bits;
  bool is_signed;
};

template <Type S>
bool row_fits(const Byte* row, Size count, Size stride, Range range) {
  const auto any = [=](auto misfit) {
    const auto at = [&](Size offset) {
      return misfit(value_of<S>(load_number<Stored<S>>(row + offset)));
    };
    decltype(at(0)) found = 0;
    if (stride == kSize<S>) {  // the same loop, in a form that the compiler vectorises
      for (Size i = 0; i < count; ++i) found |= at(i * kSize<S>);
    } else {
      for (Size i = 0; i < count; ++i) found |= at(i * stride);
    }
    return found != 0;
  };
  using Value = decltype(value_of<S>(0));
  if constexpr (std::is_floating_point_v<Value>) {
    const Value above = std::ldexp(Value(1), range.bits), below = range.is_signed ? -above - 1 : -1;
    return !any([=](Value x) { return x > below && x < above ? 0 : 1; });
  } else {
    // Moved up by `lowest`, those that fit have no high bit set.
    using Bits = std::make_unsigned_t<Value>;
    const int bits = std::min<int>(range.bits, 8 * sizeof(Value) - std::is_signed_v<Value>);
    const uint64_t lowest = uint64_t(range.is_signed && std::is_signed_v<Value>) << (bits - 1) << 1;
    const Bits high_bits = Bits(~(lowest + (~uint64_t(0) >> (64 - bits))));
    return !any([=](Value x) { return Bits((Bits(x) + Bits(lowest)) & high_bits); });
  }
}

template <int... Types>
auto row_check(Type source, std::integer_sequence<int, Types...>) {
  static constexpr decltype(&row_fits<Type::Bool>) checks[] = {row_fits<Type(Types)>...};
  return checks[int(source)];
}

struct Axis {
  Size stride, length;
};

// The fewest axes that visit an item's elements, in any order, with the closest neighbours first.
const Byte* simplify(const Items& items, Size item, std::vector<Axis>& axes) {
  const Byte* first = reinterpret_cast<const Byte*>(items.address(item));
  axes.clear();
  for (Size i = 0; i < items.rank; ++i) {
    const Size stride = items.strides(item)[i], length = items.lengths(item)[i];
    if (length == 0) return nullptr;
    if (stride < 0) first += (length - 1) * stride;
    if (length > 1 && stride != 0) axes.push_back({std::abs(stride), length});
  }
  std::sort(axes.begin(), axes.end(), [](Axis a, Axis b) { return a.stride < b.stride; });
  while (axes.size() > 1 && axes[1].stride == axes[0].stride * axes[0].length) {
    axes[0].length *= axes[1].length;
    axes.erase(axes.begin() + 1);
  }
  if (axes.empty()) axes.push_back({0, 1});
  return first;
}

}  // namespace

bool surely_fit(const Items& items, Type source, Type result) {
  const bool is_signed = int(result) % 2;
  const Range range{8 * int(kSizeOf[int(result)]) - is_signed, is_signed};
  const auto check = row_check(source, std::make_integer_sequence<int, kTypes>{});
  std::vector<Axis> axes;
  const auto fits = [&](auto& fits, const Byte* at, size_t level) -> bool {
    if (level == 0) return check(at, axes[0].length, axes[0].stride, range);
    for (Size i = 0; i < axes[level].length; ++i) {
      if (!fits(fits, at + i * axes[level].stride, level - 1)) return false;
    }
    return true;
  };
  for (Size item = 0; item < items.count; ++item) {
    const Byte* first = simplify(items, item, axes);
    if (first && !fits(fits, first, axes.size() - 1)) return false;
  }
  return true;
}

}  // namespace tilefill
