// Looks through nested lists before anything reads them. In Python, that would cost as much as
// np.asarray does.
#include <unordered_map>

#include "python/bindings.h"

namespace tilefill {
namespace {

class Look {
 public:
  explicit Look(nb::handle object) { count(object.ptr(), 0); }

  // Whether it is a built-in or NumPy scalar, a plain array, or lists and tuples of only those,
  // nested no deeper than an array can be.
  bool is_plain = true;

 private:
  // A row of fewer entries is looked through again sooner than it is looked up.
  static constexpr Size kWorthKeeping = 32;

  // The entries that `object` stands for, at every depth.
  Size count(PyObject* object, int depth) {
    if (is_plain_row(object)) return count_row(object, depth);
    if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyArray_CheckExact(object) ||
        PyArray_IsAnyScalar(object) || object == Py_None) {
      return 0;
    }
    is_plain = false;
    if (!PyRange_Check(object)) return 0;
    const Size length = PyObject_Length(hold(object).ptr());
    if (length < 0) PyErr_Clear();  // it does not fit in 64 bits
    return add_unstored(length < 0 ? kMostUnstored + 1 : length);
  }

  Size count_row(PyObject* row, int depth) {
    if (depth == NPY_MAXDIMS) is_plain = false, is_too_deep_ = true;
    if (is_too_deep_) return 0;  // it may contain itself, and whoever reads it says so
    const bool is_shared = depth && Py_REFCNT(row) > 1;
    if (const auto seen = is_shared ? seen_.find(row) : seen_.end(); seen != seen_.end())
      return add_unstored(seen->second);
    [[maybe_unused]] const auto kept = hold(row);
    const Row locked(row);
    const Row::Entries entries = locked.entries();
    const Size length = locked.size();
    Size total = length;
    for (Size i = 0; i < length; ++i) {
      if (!PyLong_CheckExact(entries[i])) total += count(entries[i], depth + 1);
    }
    if (is_shared && total >= kWorthKeeping) seen_[row] = total;
    return total;
  }

  Size add_unstored(Size entries) {
    if (entries > kMostUnstored - unstored_) {
      throw nb::value_error(
          "a range, or a list that holds the same row again and again, stands for more than 2**27 "
          "entries; pass an array, such as np.arange or np.broadcast_to gives");
    }
    return unstored_ += entries, entries;
  }

  std::unordered_map<PyObject*, Size> seen_;
  Size unstored_ = 0;
  bool is_too_deep_ = false;
};

// As set(map(type, entries)), which takes as long as writing short rows does.
nb::set types_of(const nb::tuple& entries) {
  nb::set types;
  nb::handle latest;
  for (size_t i = 0; i < entries.size(); ++i) {
    const nb::handle type = nb::handle(entry_of(entries, i)).type();
    if (!type.is(latest)) types.add(latest = type);
  }
  return types;
}

}  // namespace

void refuse_vast(nb::handle rows) { Look{rows}; }

bool is_plain(nb::handle rows) { return Look(rows).is_plain; }

nb::object steady(nb::handle rows, int depth) {
  if (kHasGil || depth == 0 || !is_plain_row(rows.ptr())) return nb::borrow(rows);
  const nb::list copy = nb::steal<nb::list>(checked(PySequence_List(rows.ptr())).release());
  for (size_t i = 0; i < copy.size(); ++i) {
    if (PyObject* entry = entry_of(copy, i); is_plain_row(entry))
      copy[i] = steady(entry, depth - 1);
  }
  return PyList_CheckExact(rows.ptr()) ? nb::object(copy) : as_tuple(copy);
}

void bind_nesting(nb::module_& module) {
  module.attr("MOST_UNSTORED") = kMostUnstored;
  module.def("is_plain", is_plain, nb::arg().none());
  module.def("steady", [](nb::handle rows) { return steady(rows); }, nb::arg().none());
  module.def("types_of", types_of);
  module.def("refuse_vast", refuse_vast, nb::arg().none());
}

}  // namespace tilefill
