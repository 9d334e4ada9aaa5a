#include "python/rules.h"

namespace tilefill {
namespace {

// The functions of tilefill/_plan/rules.py, by which a recipe names its rule.
struct {
  nb::handle fill, zeros, expand, copy, tile, repeat, repeat_by_counts, pad, given;
} twins;

void twin_rules(nb::handle module) {
  const auto rule = [&](const char* name) { return nb::getattr(module, name).release(); };
  twins = {rule("fill"), rule("zeros"),  rule("expand"),           rule("copy"),
           rule("tile"), rule("repeat"), rule("repeat_by_counts"), rule("pad"),
           rule("given")};
}

// Negative if either is, or on overflow.
Size times(Size a, Size b) { return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &a) ? -1 : a; }

std::optional<Map> pad_map(Argument mode) {
  constexpr const char* kModes[] = {"constant", "edge", "reflect", "symmetric", "wrap"};
  for (Size i = 0; i < Size(std::size(kModes)); ++i) {
    if (!mode.object || (PyUnicode_CheckExact(mode.object) &&
                         !PyUnicode_CompareWithASCIIString(mode.object, kModes[i]))) {
      return Map(Size(Map::Constant) + i);
    }
  }
  return {};
}

}  // namespace

KernelNames kernel_names;

Size Argument::integer() const {
  const bool is_whole =
      object && ((PyLong_Check(object) && !PyBool_Check(object)) ||
                 Py_IS_TYPE(object, &PyLongArrType_Type) || Py_IS_TYPE(object, &PyIntArrType_Type));
  int overflows = 1;
  const Size value = is_whole ? PyLong_AsLongLongAndOverflow(object, &overflows) : 0;
  return overflows ? kRefused : value;
}

NativePlan::NativePlan(nb::handle source) : rank_(PyArray_NDIM(as_array(source))) {
  std::copy_n(PyArray_DIMS(as_array(source)), rank_, shape_);
  axes.reserve(6);
}

bool NativePlan::is_for(nb::handle source) const {
  PyArrayObject* array = as_array(source);
  return PyArray_NDIM(array) == rank_ && PyArray_CompareLists(shape_, PyArray_DIMS(array), rank_);
}

// Once the source has gained leading axes of length 1, so as to have `rank` of them.
Size NativePlan::length(Size axis, Size rank) const {
  return axis + rank_ < rank ? 1 : shape_[axis + rank_ - rank];
}

void NativePlan::add(Map map, Size size, Size length, Size start) {
  axes.push_back({map, size, length, start, 1, 1, 0, 0, 0, 0, 0});
}

void NativePlan::keep_all(Size rank) {
  for (Size i = 0; i < rank; ++i) add(Map::Identity, length(i, rank), length(i, rank));
}

Loop* NativePlan::axis_at(Size axis) {
  const Size rank = axes.size();
  return axis < -rank || axis >= rank ? nullptr : &axes[axis < 0 ? axis + rank : axis];
}

bool NativePlan::fill(Argument shape, nb::handle name) {
  const bool is_valid = expand(shape);
  kernel = name;
  return is_valid;
}

bool NativePlan::expand(Argument shape) {
  kernel = kernel_names.broadcast;
  const Size rank = shape.count();
  if (rank < rank_ || rank > NPY_MAXDIMS) return false;
  for (Size i = 0; i < rank; ++i) {
    const Size size = shape[i].integer(), own = length(i, rank);
    if (own != 1 && own != size) return false;
    add(Map::Wrap, size, own);
  }
  return true;
}

bool NativePlan::copy() {
  kernel = kernel_names.broadcast;
  keep_all(rank_);
  return true;
}

bool NativePlan::tile(Argument reps) {
  kernel = kernel_names.tile;
  const Size count = reps.count(), rank = std::max(count, rank_);
  if (rank > NPY_MAXDIMS) return false;
  for (Size i = 0; i < rank; ++i) {
    const Size copies = i + count < rank ? 1 : reps[i + count - rank].integer();
    add(Map::Wrap, times(length(i, rank), copies), length(i, rank));
  }
  return true;
}

bool NativePlan::repeat(Argument copies, Argument chosen_axes) {
  kernel = kernel_names.repeat;
  is_flat = !chosen_axes.is_given();
  const Size count = chosen_axes.count();
  if (count == 0 || (copies.is_row() && copies.count() != count)) return false;
  keep_all(std::max<Size>(rank_, 1));
  for (Size i = 0; i < count; ++i) {
    Loop* axis = axis_at(is_flat ? -1 : chosen_axes[i].integer());
    if (!axis || axis->map == Map::Repeat) return false;
    axis->map = Map::Repeat;
    axis->copies = copies[i].integer();
    axis->size = times(axis->length, axis->copies);
  }
  return true;
}

bool NativePlan::repeat_by_counts(Size chosen, Size length, Size total) {
  kernel = kernel_names.repeat;
  keep_all(std::max<Size>(rank_, 1));
  Loop* axis = axis_at(chosen);
  if (!axis) return false;
  axis->map = Map::Counts;
  axis->size = total;
  return axis->length == length;
}

bool NativePlan::pad(Argument widths, Argument mode) {
  const std::optional<Map> map = pad_map(mode);
  const bool is_nested = widths[0].is_row();
  const Size pairs = is_nested ? widths.count() : 1;
  if (!map || rank_ == 0 || (pairs != 1 && pairs != rank_)) return false;
  const bool mirrors = map == Map::Reflect || map == Map::Symmetric;
  kernel = mirrors ? kernel_names.mirror_pad : kernel_names.pad;
  for (Size i = 0; i < rank_; ++i) {
    const Argument pair = is_nested ? widths[pairs == 1 ? 0 : i] : widths;
    if (pair.count() < 1 || pair.count() > 2 || (is_nested && !pair.is_row())) return false;
    const Size before = pair[0].integer(), after = pair[pair.count() - 1].integer();
    Size size;
    if (before == Argument::kRefused || after == Argument::kRefused ||
        __builtin_add_overflow(before, after, &size) ||
        __builtin_add_overflow(size, shape_[i], &size) ||
        (shape_[i] == 0 && size && map != Map::Constant)) {
      return false;
    }
    add(*map, size, shape_[i], -before);
  }
  return true;
}

// A Plan of tilefill/_plan/maps.py, such as a configured kernel keeps.
bool NativePlan::given(Argument plan) {
  const Argument all = plan[1], is_sided = plan[2];
  const Size rank = all.count();
  if (rank < rank_ || rank > NPY_MAXDIMS || is_sided.object != Py_False) return false;
  kernel = plan[0].object;
  is_flat = plan[3].object == Py_True;
  for (Size i = 0; i < rank; ++i) {
    const auto field = [axis = all[i]](Size index) { return axis[index].integer(); };
    const Loop axis{Map(field(0)), field(1), field(2), field(3), field(4), field(5), 0, 0, 0, 0, 0};
    if (axis.map >= Map::Items || axis.length != length(i, rank) ||
        axis.start == Argument::kRefused || axis.step < 1 || axis.copies < 1) {
      return false;
    }
    axes.push_back(axis);
  }
  return true;
}

bool NativePlan::follow(Argument recipe) {
  const nb::handle rule = recipe[0].object;
  const Argument first = recipe[1][0], second = recipe[1][1], third = recipe[1][2];
  if (rule.is(twins.given)) return given(first);
  if (rule.is(twins.fill) || (is_zero = rule.is(twins.zeros)))
    return fill(first, second.object ? second.object : kernel_names.fill);
  if (rule.is(twins.expand)) return expand(first);
  if (rule.is(twins.copy)) return copy();
  if (rule.is(twins.tile)) return tile(first);
  if (rule.is(twins.repeat)) return repeat(first, second);
  if (rule.is(twins.repeat_by_counts))
    return repeat_by_counts(first.integer(), second.integer(), third.integer());
  return rule.is(twins.pad) && third.object == Py_False && pad(first, second);  // unless sided
}

void bind_rules(nb::module_& module) {
  kernel_names = {interned("Fill"),        interned("ZerosLike"), interned("OnesLike"),
                  interned("BroadcastTo"), interned("Tile"),      interned("Repeat"),
                  interned("Pad"),         interned("MirrorPad")};
  module.def("twin_rules", twin_rules);
}

}  // namespace tilefill
