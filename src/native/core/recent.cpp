// The programs that each thread has used lately.
#include <cstring>

#include "core/program.h"

namespace tilefill {
namespace {

constexpr int kSetBits = 4, kWays = 4;

struct Slot {
  Nest nest;
  std::optional<Keep> keep;
  std::shared_ptr<const Program> program;
};

// Leaves out what seldom tells two programs apart.
uint64_t hash_of(const Nest& nest) {
  uint64_t hash = 0;
  const auto mix = [&](Size value) {
    hash = (hash + value) * 0x9e3779b97f4a7c15, hash ^= hash >> 29;
  };
  mix(nest.itemsize);
  for (const Loop& loop : nest.loops) {
    for (Size value : {Size(loop.map) + 16 * loop.size, loop.start, loop.source_stride}) mix(value);
  }
  return hash;
}

bool are_same(const Nest& a, const Nest& b) {
  return a.itemsize == b.itemsize && a.constant_size == b.constant_size &&
         a.vector_bytes == b.vector_bytes && a.loops.size() == b.loops.size() &&
         !std::memcmp(&a.offsets, &b.offsets, sizeof(Offsets)) &&
         (a.loops.empty() ||
          !std::memcmp(a.loops.data(), b.loops.data(), a.loops.size() * sizeof(Loop)));
}

}  // namespace

std::shared_ptr<const Program> recent_program(const Nest& nest, std::optional<Keep> keep) {
  static_assert(std::has_unique_object_representations_v<Loop>);
  thread_local std::vector<Slot> slots;
  slots.resize(kWays << kSetBits);
  // The program used last comes first in its set.
  Slot* const set = &slots[(hash_of(nest) >> (64 - kSetBits)) * kWays];
  Slot* found = std::find_if(set, set + kWays, [&](const Slot& slot) {
    return slot.program && slot.keep == keep && are_same(slot.nest, nest);
  });
  if (found == set + kWays) {
    Nest lowered = nest;
    if (keep) lower(lowered, *keep);
    *--found = {nest, keep, std::make_shared<const Program>(std::move(lowered))};
  }
  std::rotate(set, found, found + 1);
  return set->program;
}

}  // namespace tilefill
