// The shape rules of tilefill/_plan/rules.py, for valid arguments alone. Python words every error.
#pragma once

#include "python/bindings.h"

namespace tilefill {

// A borrowed argument, which may be missing. Reading it runs no Python code, so a list stays as it
// is. What is not as expected reads as a value that every rule refuses.
struct Argument {
  static constexpr Size kRefused = INT64_MIN;
  PyObject* object = nullptr;

  bool is_given() const { return object && object != Py_None; }
  bool is_row() const { return object && (PyTuple_Check(object) || PyList_CheckExact(object)); }
  // Anything else counts as a row of one.
  Size count() const { return is_row() ? PySequence_Fast_GET_SIZE(object) : 1; }
  Argument operator[](Size i) const {
    return !is_row() ? *this
                     : Argument{i < count() ? PySequence_Fast_GET_ITEM(object, i) : nullptr};
  }
  Size integer() const;
};

// Each rule returns false if the call is in error.
class NativePlan {
 public:
  explicit NativePlan(nb::handle source);

  bool fill(Argument shape, nb::handle name);
  bool expand(Argument shape);
  bool copy();
  bool tile(Argument reps);
  bool repeat(Argument copies, Argument chosen_axes);
  bool repeat_by_counts(Size axis, Size length, Size total);
  bool pad(Argument widths, Argument mode);
  // Also false for a rule that has no twin here.
  bool follow(Argument recipe);
  // Whether the source still has the shape that was planned for.
  bool is_for(nb::handle source) const;

  nb::handle kernel;       // its name
  std::vector<Loop> axes;  // with no strides yet, and perhaps with a negative size
  bool is_flat = false;
  bool is_zero = false;  // new memory already holds the result

 private:
  bool given(Argument plan);
  Size length(Size axis, Size rank) const;
  void add(Map map, Size size, Size length, Size start = 0);
  void keep_all(Size rank);
  Loop* axis_at(Size axis);

  const Size rank_;
  npy_intp shape_[NPY_MAXDIMS];  // a copy, since another thread may reshape the array
};

// Made once, and never freed.
extern struct KernelNames {
  nb::handle fill, zeros_like, ones_like, broadcast, tile, repeat, pad, mirror_pad;
} kernel_names;

}  // namespace tilefill
