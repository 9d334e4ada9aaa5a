#pragma once

#include <algorithm>
#include <vector>

#include "isa/kernels.h"

namespace tilefill {

// A number for each axis. Most arrays have few axes, so this seldom allocates.
class Sizes {
 public:
  Sizes() = default;
  Sizes(Size count, Size value) : count_(count) {
    count > kFew ? many_.assign(count, value) : void(std::fill_n(few_, kFew, value));
  }
  template <class Integer>
  static Sizes of(const Integer* first, Size count) {
    Sizes sizes(count, 0);
    for (Size i = 0; i < count; ++i) sizes[i] = first[i];
    return sizes;
  }

  Size count() const { return count_; }
  Size* begin() { return count_ > kFew ? many_.data() : few_; }
  const Size* begin() const { return count_ > kFew ? many_.data() : few_; }
  Size* end() { return begin() + count_; }
  const Size* end() const { return begin() + count_; }
  Size& operator[](Size i) { return begin()[i]; }
  Size operator[](Size i) const { return begin()[i]; }
  Sizes after_first() const { return of(begin() + 1, count_ - 1); }

  bool has(Size value) const { return std::find(begin(), end(), value) != end(); }
  bool has_negative() const {
    return std::any_of(begin(), end(), [](Size value) { return value < 0; });
  }
  // For the shape of an array that exists, which cannot overflow.
  Size product() const {
    Size total = 1;
    for (Size size : *this) total *= size;
    return total;
  }
  bool operator==(const Sizes& other) const {
    bool is_equal = count_ == other.count_;
    for (Size i = 0; is_equal && i < count_; ++i) is_equal = (*this)[i] == other[i];
    return is_equal;
  }
  bool operator!=(const Sizes& other) const { return !(*this == other); }

 private:
  static constexpr Size kFew = 8;

  Size count_ = 0;
  Size few_[kFew];
  std::vector<Size> many_;
};

}  // namespace tilefill
