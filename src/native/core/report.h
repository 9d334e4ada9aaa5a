// What a call did, in words, for tilefill.explain.
#pragma once

#include <algorithm>
#include <mutex>
#include <new>
#include <string>
#include <type_traits>
#include <vector>

#include "isa/kernels.h"

namespace tilefill {

// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto add = [&](const auto& part) {
    if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>) {
      joined += std::to_string(part);
    } else {
      joined += part;
    }
  };
  return (add(parts), ...), joined;
}

inline std::string describe_shuffle(const Shuffle& shuffle) {
  return text("shuffle ", shuffle.groups * shuffle.group_bytes, " B at a time, with ",
              shuffle.tap_count, shuffle.held ? " masks in registers" : " masks");
}

class Report {
 public:
  // Adds the line that `describe` returns, unless it is there already. Any thread may call this.
  template <class Describe>
  TILEFILL_COLD TILEFILL_NOINLINE void add(Describe describe) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      if (lines_.size() > kMostLines) return;
      std::string line = lines_.size() == kMostLines ? "and more" : describe();
      if (!std::count(lines_.begin(), lines_.end(), line)) lines_.push_back(std::move(line));
    } catch (const std::bad_alloc&) {
      // The call matters more than its report.
    }
  }

  const std::vector<std::string>& lines() const { return lines_; }

 private:
  static constexpr size_t kMostLines = 10;

  std::mutex mutex_;
  std::vector<std::string> lines_;
};

}  // namespace tilefill
