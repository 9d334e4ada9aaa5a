// Everything that differs between builds of Python: 3.11, the stable ABI, and free threading.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <memory>

#include "core/compiler.h"

namespace tilefill {

namespace nb = nanobind;

// The first field of an object, such as the value of one of NumPy's scalars.
template <class Field>
Field first_field(PyObject* object) {
  Field field;
  std::memcpy(&field, object + 1, sizeof field);
  return field;
}

// Each kind of build defines:
// - `interpreter`, with two functions that are public but no part of the stable ABI;
// - `read_short_integer`, which reads an int unless it has more than one digit;
// - `value_of_float`;
// - `entry_of`, borrowed from a tuple, or from a list that no other thread can be changing;
// - `entries_of`, all of them, for which it may need `room`.
using Room = std::unique_ptr<PyObject*[]>;
#ifdef Py_LIMITED_API

// The stable ABI has a call for each entry and each number, which makes a list of tokens slow to
// read. So at import we see whether this Python lays its objects out as 3.12 does, and make those
// calls only if it does not.
inline struct Interpreter {
  int (*track_memory)(unsigned domain, uintptr_t address, size_t bytes);
  int (*get_context_value)(PyObject* variable, PyObject* otherwise, PyObject** value);
  size_t tuple_head;     // the bytes before a tuple's entries, or 0 if the layout is not known
  uintptr_t short_tags;  // those of short integers are below this, which is then 0 too
} interpreter;

inline bool has_known_layout() { return TILEFILL_LIKELY(interpreter.tuple_head != 0); }

inline bool read_short_integer(PyObject* object, int64_t& value) {
  struct Integer {
    uintptr_t tag;  // 8 for each digit, plus 1 for zero or 2 for a negative number
    uint32_t digit;
  };
  const auto* integer = reinterpret_cast<const Integer*>(object + 1);
  if (TILEFILL_UNLIKELY(integer->tag >= interpreter.short_tags)) return false;
  return value = (1 - int64_t(integer->tag & 3)) * integer->digit, true;
}

inline double value_of_float(PyObject* object) {
  return has_known_layout() ? first_field<double>(object) : PyFloat_AsDouble(object);
}

inline PyObject** entries_in_place(PyObject* row) {
  if (PyList_CheckExact(row))
    return *reinterpret_cast<PyObject***>(reinterpret_cast<PyVarObject*>(row) + 1);
  return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(row) + interpreter.tuple_head);
}

inline PyObject* entry_of(nb::handle given, Py_ssize_t i) {
  PyObject* const row = given.ptr();
  if (has_known_layout()) return entries_in_place(row)[i];
  return PyList_CheckExact(row) ? PyList_GetItem(row, i) : PyTuple_GetItem(row, i);
}

void copy_entries(PyObject* row, Room& room);
TILEFILL_INLINE PyObject** entries_of(PyObject* row, Room& room) {
  return has_known_layout() ? entries_in_place(row) : (copy_entries(row, room), room.get());
}

#else

#if PY_VERSION_HEX < 0x030D0000  // which declare it without C linkage
extern "C" int PyTraceMalloc_Track(unsigned domain, uintptr_t address, size_t bytes);
#endif

inline const struct Interpreter {
  decltype(&PyContextVar_Get) get_context_value = PyContextVar_Get;
  int (*track_memory)(unsigned, uintptr_t, size_t) = PyTraceMalloc_Track;
} interpreter;

inline bool read_short_integer(PyObject* object, int64_t& value) {
  auto* integer = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (!PyUnstable_Long_IsCompact(integer)) return false;
  return value = PyUnstable_Long_CompactValue(integer), true;
#else
  if (size_t(Py_SIZE(object) + 1) >= 3) return false;
  return value = Py_SIZE(object) * int64_t(integer->ob_digit[0]), true;
#endif
}

inline double value_of_float(PyObject* object) { return PyFloat_AS_DOUBLE(object); }

inline PyObject* entry_of(nb::handle row, Py_ssize_t i) {
  return PySequence_Fast_GET_ITEM(row.ptr(), i);
}

inline PyObject** entries_of(PyObject* row, Room&) { return PySequence_Fast_ITEMS(row); }

#endif

// A Row is a list or a tuple that no other thread changes, as long as no Python code runs. `hold`
// keeps one of its entries alive while you make a Row of that, or call into Python with it.
// Without a GIL, threads fight over the count of an object that they all use. `keep_forever` ends
// the counting, and `count_lazily` leaves most of it to the collector.
#ifdef Py_GIL_DISABLED

static_assert(PY_VERSION_HEX >= 0x030E0000, "free-threaded Python must be 3.14 or later");
constexpr bool kHasGil = false;

// Its lock lapses whenever this thread waits for another, so each entry is looked up anew.
class Row {
 public:
  struct Entries {
    PyObject* row;
    // One that has gone reads as something that nobody takes.
    PyObject* operator[](Py_ssize_t i) const {
      return i < Py_SIZE(row) ? entry_of(row, i) : Py_Ellipsis;
    }
  };

  explicit Row(PyObject* row) : guard_(row), row_(row) {}
  Py_ssize_t size() const { return Py_SIZE(row_); }
  Entries entries() const { return {row_}; }

 private:
  const nb::ft_object_guard guard_;
  PyObject* const row_;
};

inline nb::object hold(PyObject* entry) { return nb::borrow(entry); }
inline void keep_forever(PyObject* object) { Py_SET_REFCNT(object, PY_SSIZE_T_MAX); }
inline void count_lazily(PyObject* object) { PyUnstable_Object_EnableDeferredRefcount(object); }

#else

constexpr bool kHasGil = true;

class Row {
 public:
  using Entries = PyObject* const*;

  TILEFILL_INLINE explicit Row(PyObject* row)
      : size_(Py_SIZE(row)), entries_(entries_of(row, room_)) {}
  Py_ssize_t size() const { return size_; }
  Entries entries() const { return entries_; }

 private:
  Room room_;
  const Py_ssize_t size_;
  const Entries entries_;
};

inline nb::handle hold(PyObject* entry) { return entry; }
inline void keep_forever(PyObject*) {}
inline void count_lazily(PyObject*) {}

#endif

}  // namespace tilefill
