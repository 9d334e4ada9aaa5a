#include <stdexcept>
#include <string>

#include "core/loops.h"

namespace tilefill {

Counts::Counts(const Size* values, Size length) : values(values), length(length) {
  checkpoints.reserve(length / kStride + 1);
  for (Size first = 0; first < length; first += kStride) {
    checkpoints.push_back(total);
    const Size last = std::min(length, first + kStride);
    // Summing small counts cannot overflow, which lets this loop be vectorised.
    uint64_t sum = 0, bits = 0;
    for (Size i = first; i < last; ++i) {
      sum += values[i];
      bits |= values[i];
    }
    if (bits >> 40 == 0 && total >> 62 == 0) {
      total += sum;
      continue;
    }
    for (Size i = first; i < last; ++i) {
      const Size count = values[i];
      if (count < 0) {
        throw std::invalid_argument("counts cannot be negative, got " + std::to_string(count) +
                                    " at index " + std::to_string(i));
      }
      if (count > INT64_MAX - total) {
        throw std::overflow_error("the counts add up to more than 2**63 - 1; use smaller counts");
      }
      total += count;
    }
  }
}

void Counts::seek(CountCursor& cursor, Size position) const {
  const Size next_block = cursor.index / kStride + 1;
  const bool is_near =
      cursor.index >= 0 && cursor.begin <= position &&
      (next_block >= Size(checkpoints.size()) || position < checkpoints[next_block]);
  if (!is_near) {
    const auto found = std::upper_bound(checkpoints.begin(), checkpoints.end(), position) - 1;
    cursor = {(found - checkpoints.begin()) * kStride - 1, *found, *found};
  }
  while (cursor.end <= position) {
    if (cursor.index + 1 == length) {  // only if the counts shrank after they were summed
      cursor.end = total;
      return;
    }
    cursor.begin = cursor.end;
    const Size count = values[++cursor.index];
    cursor.end += std::clamp<Size>(count, 0, total - cursor.end);
  }
}

}  // namespace tilefill
