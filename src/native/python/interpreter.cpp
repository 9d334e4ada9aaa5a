// Finds out, at import, what the stable ABI does not say of this Python.
#include "python/bindings.h"

namespace tilefill {

#ifdef Py_LIMITED_API

namespace {

template <class Function>
void look_up(Function*& function, const char* name) {
  const nb::module_ ctypes = nb::module_::import_("ctypes");
  const nb::object exported = ctypes.attr("pythonapi")[name];
  const nb::object address = ctypes.attr("cast")(exported, ctypes.attr("c_void_p")).attr("value");
  function = reinterpret_cast<Function*>(nb::cast<uintptr_t>(address));
}

size_t head_of(nb::handle object) { return nb::cast<size_t>(object.type().attr("__basicsize__")); }

// The sizes come first, so that nothing is read beyond an object.
bool reads_rightly() {
  const nb::tuple tuple = nb::make_tuple(1, 2.5, "three");
  const nb::list list(tuple);
  interpreter.tuple_head = head_of(tuple), interpreter.short_tags = 2 * 8;  // on trial
  if (head_of(tuple[0]) != sizeof(PyObject) + sizeof(uintptr_t) ||
      head_of(tuple[1]) != sizeof(PyObject) + sizeof(double) ||
      head_of(list) != sizeof(PyVarObject) + 2 * sizeof(void*)) {
    return false;
  }
  // A count in the place of the list's pointer must not be followed.
  bool agrees = reinterpret_cast<uintptr_t>(entries_in_place(list.ptr())) > 4096;
  for (Size i = 0; agrees && i < Size(tuple.size()); ++i)
    agrees = tuple[i].is(entry_of(tuple, i)) && tuple[i].is(entry_of(list, i));
  for (int bits = 0; bits < 63; ++bits) {
    const int64_t power = int64_t(1) << bits;
    for (const int64_t number : {power, power - 1, -power, 1 - power}) {
      int64_t value;
      agrees &= !read_short_integer(nb::int_(number).ptr(), value) || value == number;
    }
  }
  return agrees && value_of_float(tuple[1].ptr()) == 2.5;
}

// Tests turn it off, to stand for a Python that is yet to come. Says whether it is on.
bool use_known_layout(bool is_wanted) {
  if (!is_wanted || !reads_rightly()) interpreter.tuple_head = interpreter.short_tags = 0;
  return has_known_layout();
}

}  // namespace

TILEFILL_NOINLINE void copy_entries(PyObject* row, Room& room) {
  room.reset(new PyObject*[Py_SIZE(row)]);
  for (Py_ssize_t i = 0; i < Py_SIZE(row); ++i) room[i] = entry_of(row, i);
}

void bind_interpreter(nb::module_& module) {
  look_up(interpreter.track_memory, "PyTraceMalloc_Track");
  look_up(interpreter.get_context_value, "PyContextVar_Get");
  use_known_layout(true);
  module.def("use_known_layout", use_known_layout);
}

#else

void bind_interpreter(nb::module_&) {}

#endif

}  // namespace tilefill
