#include "reorder/box.h"

#include <cstdlib>

#include "core/loops.h"

namespace tilefill {

int Box::rows_axis(int end, Size row) const {
  // The next one keeps to the output's order, but a call on very few elements is mostly overhead.
  constexpr Size kFew = 128;
  int best = end - 1;
  for (int i = end - 2; i >= 0 && axes[best].size * row < kFew; --i) {
    if (axes[i].size > axes[best].size) best = i;
  }
  return best;
}

Size even_part(Size size, Size most) {
  if (size <= most) return size;
  // Large parts are whole vectors or lines.
  const Size grain = most >= 512 ? 64 : most >= 32 ? 16 : 1;
  most = most / grain * grain;
  Size part = parts_of(parts_of(size, parts_of(size, most)), grain) * grain;
  // What the last part writes again by stepping back is wasted.
  while (grain == 1 && parts_of(size, part) * part > size + size / 8) --part;
  return part;
}

void shrink_to_tile(Axis* axes, int rank, Size elements, Size source_run) {
  Size takes[kMaxLoops], taken = 1;
  const auto grow = [&](int i, Size wanted) {
    const Size size = axes[i].size, others = taken / takes[i];
    const Size most = std::min(wanted, elements / others);
    takes[i] = size <= most + most / 2 ? size : std::max(takes[i], even_part(size, most + !most));
    taken = others * takes[i];
    return takes[i] == size;
  };
  std::fill_n(takes, rank, 1);
  for (int i = rank; i-- > 0;) {
    const Size stride = std::abs(axes[i].source);
    if (stride && stride < source_run) grow(i, parts_of(source_run, stride));
  }
  for (int i = rank; i-- > 0 && grow(i, elements);) continue;
  for (int i = 0; i < rank; ++i) axes[i].size = takes[i];
}

}  // namespace tilefill
