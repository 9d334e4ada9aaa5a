#include "convert/ranges.h"

#include <cstdlib>

namespace tilefill {
namespace {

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

bool surely_fit(const Items& items, Type source, Range range, const Converters& converters) {
  const auto check = converters.fits[int(source)];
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
