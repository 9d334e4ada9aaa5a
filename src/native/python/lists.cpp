// Reads Python lists. No Python code runs, so another thread cannot change a row halfway. Without a
// GIL it can do so between two looks at a row, and a copy is then read instead.
#include <cstring>
#include <utility>

#include "python/bindings.h"

// NumPy's headers must come after the settings in bindings.h.
#include <numpy/arrayscalars.h>

namespace tilefill {
namespace {

// Tokens nearly always fit one digit of a Python int, which can be read without a call.
inline bool read_integer(PyObject* object, int64_t& value) {
  if (TILEFILL_LIKELY(read_short_integer(object, value))) return true;
  int overflow;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return !overflow;
}

// Items that are lists, perhaps of lists, with the shapes that their first entries suggest. Their
// innermost entries are the leaves.
struct Lists {
  const nb::tuple& items;
  const Size* shapes;
  int rank;
  npy_intp total;                  // of leaves
  mutable bool is_uneven = false;  // a row had another length than its shape says

  // Calls `take(entries, length)` on each row of leaves, until that says false or a shape is wrong.
  template <class Take>
  bool each_leaf(Take take) const {
    const Size* shape = shapes;
    for (size_t i = 0; i < items.size(); ++i, shape += rank) {
      if (!walk(entry_of(items, i), shape, rank, take)) return false;
    }
    return true;
  }

  template <class Take>
  bool walk(PyObject* given, const Size* shape, int axes, Take& take) const {
    if (!is_plain_row(given)) return false;
    const Row row(given);
    if (row.size() != *shape) return is_uneven = true, false;
    if (axes == 1) return take(row.entries(), *shape);
    for (Size i = 0; i < *shape; ++i) {
      if (!walk(hold(row.entries()[i]).ptr(), shape + 1, axes - 1, take)) return false;
    }
    return true;
  }

  // The leaves as a vector, or null if `store(leaf, cell)` refuses one.
  template <class Store>
  nb::object read(nb::object vector, Store store) const {
    char* next = PyArray_BYTES(as_array(vector));
    const Size itemsize = PyArray_ITEMSIZE(as_array(vector));
    const bool is_read = each_leaf([&](Row::Entries row, Size length) {
      char* cell = next;  // a local, which the stores cannot change
      next += length * itemsize;
      for (Size i = 0, step = itemsize; i < length; ++i, cell += step) {
        if (!store(row[i], cell)) return false;
      }
      return true;
    });
    return is_read ? vector : nb::object();
  }

  nb::object vector_of(nb::handle dtype, bool zeroed = false) const {
    return new_array(Sizes(1, total), dtype, zeroed);
  }

  nb::object vector_of(int type) const { return vector_of(dtype_numbered(type)); }
};

// Numbers of mixed types are read as int64 or float64, if NumPy would promote them to that: one of
// them must be as wide.
struct Widening {
  Size narrow = 0;  // how many are not. To count these keeps a store out of the usual loop.

  bool read(PyObject* leaf, int64_t& value) {
    if (TILEFILL_LIKELY(PyLong_CheckExact(leaf))) return read_integer(leaf, value);
    if (PyBool_Check(leaf)) return ++narrow, value = leaf == Py_True, true;
    return read_numpy(leaf, value);
  }

  bool read_numpy(PyObject* leaf, int64_t& value) {
    const PyTypeObject* type = Py_TYPE(leaf);
    if (type == &PyInt64ArrType_Type) return value = first_field<int64_t>(leaf), true;
    ++narrow;
    if (type == &PyInt32ArrType_Type) return value = first_field<int32_t>(leaf), true;
    if (type == &PyUInt32ArrType_Type) return value = first_field<uint32_t>(leaf), true;
    if (type == &PyShortArrType_Type) return value = first_field<int16_t>(leaf), true;
    if (type == &PyUShortArrType_Type) return value = first_field<uint16_t>(leaf), true;
    if (type == &PyByteArrType_Type) return value = first_field<int8_t>(leaf), true;
    if (type == &PyUByteArrType_Type) return value = first_field<uint8_t>(leaf), true;
    return type == &PyBoolArrType_Type && (value = first_field<npy_bool>(leaf), true);
  }

  bool read(PyObject* leaf, double& value) {
    if (TILEFILL_LIKELY(PyFloat_CheckExact(leaf)) || Py_IS_TYPE(leaf, &PyDoubleArrType_Type))
      return value = value_of_float(leaf), true;
    if (Py_IS_TYPE(leaf, &PyFloatArrType_Type))
      return ++narrow, value = first_field<float>(leaf), true;
    constexpr int64_t kExact = int64_t(1) << 53;
    int64_t integer;
    if (!read(leaf, integer) || integer < -kExact || integer > kExact) return false;
    return value = double(integer), true;
  }
};

template <class Number>
nb::object read_widened(const Lists& lists, int type) {
  Widening widening;
  nb::object vector = lists.read(lists.vector_of(type), [&](PyObject* leaf, char* cell) {
    return widening.read(leaf, *reinterpret_cast<Number*>(cell));
  });
  return widening.narrow < lists.total ? vector : nb::object();
}

nb::object dtype_of(PyObject* scalar) {
  return checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(scalar)));
}

// NumPy scalars that all have the dtype of `first`, with their bits.
nb::object read_scalars(const Lists& lists, PyObject* first) {
  const nb::object dtype = dtype_of(first);
  PyArray_Descr* own = as_dtype(dtype);
  const PyTypeObject* type = own->typeobj;
  if (!Py_IS_TYPE(first, own->typeobj) || PyDataType_ISFLEXIBLE(own)) return {};
  const Size size = PyDataType_ELSIZE(own);
  if (PyDataType_ISNUMBER(own) && size <= 8) {
    const auto read_as = [&](auto word) {
      return lists.read(lists.vector_of(dtype), [type](PyObject* leaf, char* cell) {
        return Py_TYPE(leaf) == type && std::memcpy(cell, leaf + 1, sizeof word);  // after the head
      });
    };
    return size == 1   ? read_as(uint8_t())
           : size == 2 ? read_as(uint16_t())
           : size == 4 ? read_as(uint32_t())
                       : read_as(uint64_t());
  }
  return lists.read(lists.vector_of(dtype, true), [&](PyObject* leaf, char* cell) {
    if (Py_TYPE(leaf) != type) return false;
    if (PyDataType_ISDATETIME(own)) {
      const auto& unit = reinterpret_cast<PyDatetimeScalarObject*>(leaf)->obmeta;
      const auto& wanted = reinterpret_cast<PyDatetimeScalarObject*>(first)->obmeta;
      return unit.base == wanted.base && unit.num == wanted.num && std::memcpy(cell, leaf + 1, 8);
    }
    if (PyArray_Pack(own, cell, hold(leaf).ptr()) < 0) throw nb::python_error();
    return true;
  });
}

inline bool is_text(PyObject* leaf) {
  return PyUnicode_CheckExact(leaf) || Py_IS_TYPE(leaf, &PyUnicodeArrType_Type);
}

inline bool is_bytes(PyObject* leaf) {
  return PyBytes_CheckExact(leaf) || Py_IS_TYPE(leaf, &PyStringArrType_Type);
}

nb::object read_fixed_text(const Lists& lists, nb::handle dtype) {
  const Size width = PyDataType_ELSIZE(as_dtype(dtype)) / sizeof(Py_UCS4);
  return lists.read(lists.vector_of(dtype, true), [width](PyObject* leaf, char* cell) {
    return is_text(leaf) && PyUnicode_GetLength(leaf) <= width &&
           PyUnicode_AsUCS4(leaf, reinterpret_cast<Py_UCS4*>(cell), width, 0);
  });
}

nb::object read_fixed_bytes(const Lists& lists, nb::handle dtype) {
  const Size width = PyDataType_ELSIZE(as_dtype(dtype));
  nb::object read = lists.read(lists.vector_of(dtype, true), [width](PyObject* leaf, char* cell) {
    [[maybe_unused]] const auto kept = hold(leaf);
    Py_ssize_t size = 0;
    const char* text = is_text(leaf) ? PyUnicode_AsUTF8AndSize(leaf, &size) : nullptr;
    if (text && size != PyUnicode_GetLength(leaf)) return false;  // it is not ASCII
    if (is_bytes(leaf)) text = PyBytes_AsString(leaf), size = Py_SIZE(leaf);
    return text && size <= width && std::memcpy(cell, text, size);
  });
  PyErr_Clear();  // as in read_strings
  return read;
}

nb::object read_strings(const Lists& lists, nb::handle dtype) {
  const nb::object vector = lists.vector_of(dtype);
  auto* own = reinterpret_cast<PyArray_StringDTypeObject*>(PyArray_DESCR(as_array(vector)));
  if (own->has_string_na) return {};  // then some strings stand for a missing one
  npy_string_allocator* allocator = NpyString_acquire_allocator(own);
  nb::object read = lists.read(vector, [allocator](PyObject* leaf, char* cell) {
    [[maybe_unused]] const auto kept = hold(leaf);
    Py_ssize_t size;
    const char* text = is_text(leaf) ? PyUnicode_AsUTF8AndSize(leaf, &size) : nullptr;
    auto* packed = reinterpret_cast<npy_packed_static_string*>(cell);
    return text && NpyString_pack(allocator, packed, text, size) == 0;
  });
  NpyString_release_allocator(allocator);
  PyErr_Clear();  // the slow way meets a lone surrogate again, and names its item
  return read;
}

// Only leaves that nobody could take for rows or arrays.
nb::object read_objects(const Lists& lists) {
  return lists.read(lists.vector_of(NPY_OBJECT), [](PyObject* leaf, char* cell) {
    const bool is_element = is_text(leaf) || is_bytes(leaf) || PyLong_Check(leaf) ||
                            PyFloat_Check(leaf) || leaf == Py_None ||
                            PyArray_IsScalar(leaf, Number);
    if (is_element) Py_XDECREF(std::exchange(*reinterpret_cast<PyObject**>(cell), Py_NewRef(leaf)));
    return is_element;
  });
}

// NumPy's own strings bring a dtype along: that of the longest.
nb::object read_numpy_text(const Lists& lists) {
  nb::object longest;
  Size most = 0;
  const bool are_text = lists.each_leaf([&](Row::Entries row, Size length) {
    Size i = 0;
    for (; i < length && Py_IS_TYPE(row[i], &PyUnicodeArrType_Type); ++i) {
      if (const Size own = PyUnicode_GetLength(row[i]); own > most)
        most = own, longest = nb::borrow(row[i]);
    }
    return i == length;
  });
  return are_text && most ? read_fixed_text(lists, dtype_of(longest.ptr())) : nb::object();
}

// With the dtype that np.array would give them.
nb::object read_naturally(const Lists& lists, PyObject* first) {
  if (Py_IS_TYPE(first, &PyUnicodeArrType_Type)) return read_numpy_text(lists);
  nb::object vector;
  if (PyArray_IsScalar(first, Generic)) {
    vector = read_scalars(lists, first);
  } else if (PyBool_Check(first)) {
    vector = lists.read(lists.vector_of(NPY_BOOL), [](PyObject* leaf, char* cell) {
      return *cell = leaf == Py_True, PyBool_Check(leaf);
    });
  }
  if (!vector && !PyFloat_Check(first)) vector = read_widened<int64_t>(lists, NPY_INT64);
  return vector ? vector : read_widened<double>(lists, NPY_DOUBLE);
}

nb::object read_leaves(const Lists& lists, PyObject* first, nb::handle dtype) {
  const PyArray_Descr* wanted = dtype.is_none() ? nullptr : as_dtype(dtype);
  const int type = wanted ? wanted->type_num : NPY_NOTYPE;
  if (type == NPY_OBJECT) return read_objects(lists);
  if (type == NPY_VSTRING) return read_strings(lists, dtype);
  if (type != NPY_UNICODE && type != NPY_STRING) return read_naturally(lists, first);
  if (!PyDataType_ELSIZE(wanted) || !PyArray_ISNBO(wanted->byteorder)) return {};
  return type == NPY_UNICODE ? read_fixed_text(lists, dtype) : read_fixed_bytes(lists, dtype);
}

// Follows first entries down to a leaf, and adds each row's length to `shape`. Null at an empty
// row, or past the most axes.
nb::object first_leaf(PyObject* entry, Size* shape, int& rank) {
  if (!is_plain_row(entry)) return nb::borrow(entry);
  const Row row(entry);
  if (rank == NPY_MAXDIMS - 1 || row.size() == 0) return {};
  shape[rank++] = row.size();
  return first_leaf(hold(row.entries()[0]).ptr(), shape, rank);
}

nb::object read_items(const nb::tuple& items, nb::handle dtype, std::vector<Size>& shapes,
                      bool may_change) {
  Size own[NPY_MAXDIMS];
  int rank = 0;
  nb::object first;
  for (size_t i = 0; !first && i < items.size(); ++i)
    first = first_leaf(entry_of(items, i), own, rank = 0);
  if (!first) rank = 1;
  shapes.assign(items.size() * rank, 0);
  Size* shape = shapes.data();
  Lists lists{items, shape, rank, 0};
  for (size_t i = 0; i < items.size(); ++i, shape += rank) {
    PyObject* item = entry_of(items, i);
    if (!is_plain_row(item)) return {};
    int own_rank = 0;
    const bool has_leaf = bool(first_leaf(item, own, own_rank));
    if (own_rank == 0) continue;  // it is `[]`
    if (!has_leaf || !first || own_rank != rank) return {};
    Size leaves = 1;
    for (int axis = 0; axis < rank; ++axis) {
      if (product_overflows(leaves, shape[axis] = own[axis], leaves)) return {};
    }
    if (sum_overflows(lists.total, leaves, lists.total)) return {};
  }
  if (lists.total > kMostUnstored) refuse_vast(items);
  nb::object read =
      lists.total ? read_leaves(lists, first.ptr(), dtype) : lists.vector_of(NPY_DOUBLE);
  if (read || !may_change || !lists.is_uneven) return read;
  refuse_vast(items);
  return read_items(as_tuple(steady(items, 1 + rank)), dtype, shapes, false);
}

}  // namespace

// Text and objects are read as `dtype`, and numbers as they are.
// Null unless every item is `[]` or regular, and every leaf is exact.
nb::object read_lists(const nb::tuple& items, nb::handle dtype, std::vector<Size>& shapes) {
  return read_items(items, dtype, shapes, !kHasGil);
}

// One item's elements, in its shape. None if it has none, or as for `read_lists`.
static nb::object array_of_rows(nb::handle rows, nb::handle dtype) {
  std::vector<Size> shape;
  const nb::object vector = read_lists(nb::make_tuple(rows), dtype, shape);
  if (!vector || !PyArray_DIM(as_array(vector), 0)) return nb::none();
  PyArray_Dims sizes{shape.data(), int(shape.size())};
  return sizes.len == 1 ? vector : checked(PyArray_Newshape(as_array(vector), &sizes, NPY_CORDER));
}

void bind_lists(nb::module_& module) {
  const auto read = [](const nb::tuple& items, nb::handle dtype) -> nb::object {
    std::vector<Size> shapes;
    const nb::object vector = read_lists(items, dtype, shapes);
    if (!vector) return nb::none();
    const Size count = items.size();
    return nb::make_tuple(vector, table_of(shapes, count, count ? shapes.size() / count : 1));
  };
  module.def("read_lists", read, nb::arg(), nb::arg().none() = nb::none());
  module.def("array_of_rows", array_of_rows, nb::arg(), nb::arg().none());
}

}  // namespace tilefill
