#include <stdexcept>
#include <string>
#include <utility>

#include "core/loops.h"

namespace tilefill {
namespace {

constexpr Size kBlocksPerTask = 64;
constexpr Size kNotSmall = -1;

struct Summing {
  Counts& counts;
  const Kernels& kernels;

  // Puts the sum of each block of a task in the block's checkpoint.
  static void run(const void* context, Size task) noexcept {
    const auto& [counts, kernels] = *static_cast<const Summing*>(context);
    const Size end = std::min<Size>((task + 1) * kBlocksPerTask, counts.checkpoints.size());
    for (Size block = task * kBlocksPerTask; block < end; ++block) {
      const Size first = block * Counts::kStride;
      const auto [sum, bits] = kernels.sum_counts(counts.values + first,
                                                  std::min(Counts::kStride, counts.length - first));
      counts.checkpoints[block] = bits >> 40 || sum >> 48 ? kNotSmall : Size(sum);
    }
  }
};

}  // namespace

Counts::Counts(const Size* values, Size length, const Schedule& schedule)
    : CountList{values, length, 0}, checkpoints((length + kStride - 1) / kStride) {
  const Summing summing{*this, *schedule.kernels};
  const Size tasks = (checkpoints.size() + kBlocksPerTask - 1) / kBlocksPerTask;
  run_in_parallel({Summing::run, &summing, tasks, schedule.threads_for(length * sizeof(Size))});
  for (Size first = 0; first < length; first += kStride) {
    const Size sum = std::exchange(checkpoints[first / kStride], total);
    if (sum != kNotSmall && total >> 62 == 0) {
      total += sum;
      continue;
    }
    const Size last = std::min(length, first + kStride);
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

Size Counts::position_of(Size index) const {
  if (index == length) return total;
  uint64_t position = checkpoints[index / kStride];
  for (Size i = index - index % kStride; i < index; ++i) position += values[i];
  return Size(std::min<uint64_t>(position, total));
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
