#pragma once

#include <algorithm>

#include "isa/kernels.h"

namespace tilefill {

// A number for each axis. Most arrays have few axes, so this seldom allocates.
class Sizes {
 public:
  Sizes() = default;
  Sizes(Size count, Size value) { resize(count), std::fill_n(first_, count, value); }
  Sizes(const Sizes& other) { *this = other; }
  ~Sizes() { release(); }
  Sizes& operator=(const Sizes& other) { return assign(other.first_, other.count_); }

  template <class Integer>
  TILEFILL_INLINE Sizes& assign(const Integer* values, Size count) {
    resize(count);
    for (Size i = 0; i < count; ++i) first_[i] = values[i];
    return *this;
  }
  template <class Integer>
  static Sizes of(const Integer* values, Size count) {
    Sizes sizes;
    sizes.assign(values, count);
    return sizes;
  }

  // The numbers are then undefined.
  void resize(Size count) {
    if (TILEFILL_UNLIKELY(count > kFew) && count > count_) grow(count);
    count_ = count;
  }

  Size count() const { return count_; }
  Size* begin() { return first_; }
  const Size* begin() const { return first_; }
  Size* end() { return first_ + count_; }
  const Size* end() const { return first_ + count_; }
  Size& operator[](Size i) { return first_[i]; }
  Size operator[](Size i) const { return first_[i]; }
  Sizes after_first() const { return of(first_ + 1, count_ - 1); }

  bool has(Size value) const {
    bool found = false;
    for (Size own : *this) found |= own == value;
    return found;
  }
  bool has_negative() const {
    Size signs = 0;
    for (Size own : *this) signs |= own;
    return signs < 0;
  }
  // For the shape of an array that exists, which cannot overflow.
  Size product() const {
    Size total = 1;
    for (Size size : *this) total *= size;
    return total;
  }
  bool operator==(const Sizes& other) const {
    bool is_equal = count_ == other.count_;
    for (Size i = 0; is_equal && i < count_; ++i) is_equal = first_[i] == other[i];
    return is_equal;
  }
  bool operator!=(const Sizes& other) const { return !(*this == other); }

 private:
  static constexpr Size kFew = 8;

  void release() {
    if (TILEFILL_UNLIKELY(first_ != few_)) delete[] first_;
  }
  TILEFILL_NOINLINE void grow(Size count) {
    Size* const room = new Size[count];
    release(), first_ = room;
  }

  Size count_ = 0;
  Size* first_ = few_;
  Size few_[kFew];
};

}  // namespace tilefill
