// Takes a public function's usual arguments straight to the fast path. A shortcut returns None for
// any others, and the function then runs as if there were none.
#include "python/fast_path.h"

namespace tilefill {
namespace {

constexpr size_t kMostParameters = 6;

// Made once, and never freed.
nb::handle zero, one, array_openers, dtype_openers;

// An array of any library, or only a dtype, as far as it is plain host memory.
struct Opened {
  nb::object view;  // null if it is not
  nb::object allocate = nb::none(), cast = nb::none();

  explicit Opened(Argument given, nb::handle openers = array_openers) {
    const nb::handle object = given.object;
    if (!object) return;
    if (PyArray_CheckExact(object.ptr()) && openers.is(array_openers)) {
      view = nb::borrow(object);
    } else if (PyObject* open = PyDict_GetItem(openers.ptr(), object.type().ptr())) {
      const nb::object parts = call(open, object);
      if (!parts.is_none()) view = parts[0], allocate = parts[1], cast = parts[2];
    }
  }

  // As a 0-D array of these elements, or None. The value of `zeros` is zero bits, with no cast.
  nb::object scalar(nb::handle value, bool is_bits = false) const {
    if (!value) return nb::none();
    if (cast.is_none() || is_bits) return plain_scalar(value, PyArray_DESCR(as_array(view)));
    const bool is_number = PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr());
    return is_number ? call(cast, value) : nb::none();
  }
};

// Null unless `dtype` is one of NumPy's, or its name or scalar type.
nb::object numpy_dtype(PyObject* dtype) {
  PyArray_Descr* found = nullptr;
  if (PyArray_DescrCheck(dtype)) return nb::borrow(dtype);
  if (!PyType_CheckExact(dtype) && !PyUnicode_CheckExact(dtype)) return {};
  park_if_python_exits([&] { PyArray_DescrConverter(dtype, &found); });
  if (!found) forget_error();
  return nb::steal(reinterpret_cast<PyObject*>(found));
}

nb::object run_fill(PlainCall call, Argument shape, nb::handle kernel, bool is_zero) {
  if (call.source.is_none()) return nb::none();
  NativePlan plan(call.source);
  plan.is_zero = is_zero;
  return plan.fill(shape, kernel) ? run_plain(plan, call) : nb::none();
}

nb::object shape_of(nb::handle array) {
  return to_tuple(PyArray_DIMS(as_array(array)), PyArray_NDIM(as_array(array)));
}

nb::object create(Argument shape, nb::handle value, Argument dtype, PyTypeObject* usual,
                  bool is_zero) {
  PlainCall call{nb::none()};
  const Argument wanted = dtype.is_given() ? dtype : Argument{reinterpret_cast<PyObject*>(usual)};
  if (const nb::object own = numpy_dtype(wanted.object)) {
    call.source = plain_scalar(value, as_dtype(own));
  } else if (const Opened other(wanted, dtype_openers); other.view) {
    call.source = other.scalar(value, is_zero);
    call.allocate = other.allocate;
  }
  return run_fill(std::move(call), shape, kernel_names.fill, is_zero);
}

nb::object create_like(Argument x, nb::handle value, Argument dtype, nb::handle kernel) {
  const bool is_zero = kernel.is(kernel_names.zeros_like);
  const Opened model(x);
  if (!model.view) return nb::none();
  PlainCall call{nb::none()};
  call.allocate = model.allocate;
  if (!dtype.is_given()) {
    call.source = model.scalar(value, is_zero);
  } else if (const nb::object own = numpy_dtype(dtype.object); own && model.allocate.is_none()) {
    call.source = plain_scalar(value, as_dtype(own));
  }
  const nb::object shape = shape_of(model.view);
  return run_fill(std::move(call), {shape.ptr()}, kernel, is_zero);
}

// `rule` makes the plan, and may add operands to the call.
template <class Rule>
nb::object gather(Argument x, Argument out, Rule rule) {
  const Opened source(x);
  // No NumPy array holds the elements that need a cast of their own, though one may hold their
  // bits.
  if (!source.view || (out.is_given() && !source.cast.is_none())) return nb::none();
  PlainCall call{source.view};
  call.allocate = source.allocate;
  if (out.is_given()) call.out = nb::borrow(out.object);
  NativePlan plan(source.view);
  return rule(plan, call, source) ? run_plain(plan, call) : nb::none();
}

// A Counts, for a vector of integers or a list of Python's. Else None.
nb::object counts_from(Argument repeats) {
  PyObject* object = repeats.object;
  bool is_whole = repeats.is_row();
  for (Size i = 0; is_whole && i < repeats.count(); ++i)
    is_whole = repeats[i].integer() != Argument::kRefused;
  if (!is_whole && !(PyArray_CheckExact(object) && PyArray_ISINTEGER(as_array(object)) &&
                     PyArray_NDIM(as_array(object)) == 1))
    return nb::none();
  PyObject* values;
  park_if_python_exits([&] {  // a cast gives up the GIL
    values = is_whole ? PyArray_FROMANY(object, NPY_INT64, 1, 1, NPY_ARRAY_IN_ARRAY)
                      : PyArray_FromArray(as_array(object), PyArray_DescrFromType(NPY_INT64),
                                          NPY_ARRAY_IN_ARRAY);
  });
  if (!values) return forget_error(), nb::none();
  try {
    return nb::cast(read_counts(nb::steal(values)));
  } catch (const nb::python_error&) {
    throw;  // from a signal's handler
  } catch (const std::exception&) {
    return nb::none();
  }
}

nb::object repeat(const Argument* given) {
  const Argument repeats = given[1], axis = given[2];
  return gather(given[0], given[3], [&](NativePlan& plan, PlainCall& call, const Opened&) {
    if (!repeats.object) return false;
    const bool are_counts = PyArray_Check(repeats.object) || repeats.count() > 1;
    if (!are_counts || axis.is_row()) return plan.repeat(repeats, axis);
    if (!axis.is_given() && PyArray_NDIM(as_array(call.source)) > 1) return false;
    if ((call.counts = counts_from(repeats)).is_none()) return false;
    const Counts& counts = nb::cast<const OwnedCounts&>(call.counts).counts;
    return plan.repeat_by_counts(axis.is_given() ? axis.integer() : 0, counts.length, counts.total);
  });
}

nb::object pad(const Argument* given) {
  const Argument constant_values = given[3], value = given[4];
  return gather(given[0], given[5], [&](NativePlan& plan, PlainCall& call, const Opened& source) {
    if (!plan.pad(given[1], given[2])) return false;
    if (plan.axes[0].map != Map::Constant) return !constant_values.object && !value.is_given();
    if (constant_values.object && value.is_given()) return false;
    call.constant = source.scalar(value.is_given()         ? value.object
                                  : constant_values.object ? constant_values.object
                                                           : zero);
    return !call.constant.is_none();
  });
}

nb::object fill(const Argument* given) {
  PyObject* const out = given[0].object;
  if (!out || !PyArray_CheckExact(out)) return nb::none();
  PlainCall call{plain_scalar(given[1].object, PyArray_DESCR(as_array(out)))};
  call.out = nb::borrow(out);
  const nb::object shape = shape_of(out);
  return run_fill(std::move(call), {shape.ptr()}, kernel_names.fill, false);
}

// The next three are for tilefill.numpy. They take only the calls for which NumPy agrees with us.
bool is_numpy(Argument x) { return x.object && PyArray_CheckExact(x.object); }

nb::object tile_as_numpy(const Argument* given) {
  if (!is_numpy(given[0])) return nb::none();
  return gather(given[0], {}, [&](NativePlan& plan, auto&...) {
    const auto has_copies = [](const Loop& axis) { return axis.size != axis.length; };
    return plan.tile(given[1]) &&  // with no copies to make, NumPy keeps the order of the input
           (PyArray_IS_C_CONTIGUOUS(as_array(given[0].object)) ||
            std::any_of(plan.axes.begin(), plan.axes.end(), has_copies));
  });
}

nb::object repeat_as_numpy(const Argument* given) {
  return is_numpy(given[0]) && !given[2].is_row() ? repeat(given) : nb::none();
}

nb::object pad_as_numpy(const Argument* given) {
  const Argument widths = given[1], value = given[3];
  if (!is_numpy(given[0]) || !widths.object || PyArray_ISFORTRAN(as_array(given[0].object)))
    return nb::none();
  for (Size i = 0; i < widths.count(); ++i) {
    const Argument pair = widths[i];
    if (pair.count() != widths[0].count()) return nb::none();
    for (Size side = 0; side < pair.count(); ++side)
      if (pair[side].integer() < 0) return nb::none();
  }
  constexpr Size kExactInDouble = Size(1) << 53;  // NumPy rounds larger integers another way
  const bool is_small = value.integer() > -kExactInDouble && value.integer() < kExactInDouble;
  return !value.object || is_small || PyFloat_CheckExact(value.object) ? pad(given) : nb::none();
}

struct Shortcut {
  const char* name;
  size_t positional;
  const char* parameters[kMostParameters];
  nb::object (*run)(const Argument* given);

  nb::object operator()(nb::handle arguments, nb::handle options) const {
    if (!PyTuple_Check(arguments.ptr()) || !PyDict_Check(options.ptr())) return nb::none();
    Argument given[kMostParameters];
    const size_t count = PyTuple_GET_SIZE(arguments.ptr());
    if (count > positional) return nb::none();
    for (size_t i = 0; i < count; ++i) given[i] = {PyTuple_GET_ITEM(arguments.ptr(), i)};
    PyObject *key, *value;
    for (Py_ssize_t next = 0; PyDict_Next(options.ptr(), &next, &key, &value);) {
      const auto* found = std::find_if(parameters + count, std::end(parameters), [&](auto text) {
        return text && !PyUnicode_CompareWithASCIIString(key, text);
      });
      if (found == std::end(parameters)) return nb::none();
      given[found - parameters] = {value};
    }
    return run(given);
  }
};

using Given = const Argument*;

// clang-format off
const Shortcut kShortcuts[] = {
    {"full", 3, {"shape", "fill_value", "dtype"}, [](Given g) {
       return g[1].object ? create(g[0], g[1].object, g[2], Py_TYPE(g[1].object), false) : nb::none(); }},
    {"zeros", 2, {"shape", "dtype"}, [](Given g) {
       return create(g[0], zero, g[1], &PyFloat_Type, true); }},
    {"ones", 2, {"shape", "dtype"}, [](Given g) {
       return create(g[0], one, g[1], &PyFloat_Type, false); }},
    {"full_like", 3, {"x", "fill_value", "dtype"}, [](Given g) {
       return create_like(g[0], g[1].object, g[2], kernel_names.fill); }},
    {"zeros_like", 2, {"x", "dtype"}, [](Given g) {
       return create_like(g[0], zero, g[1], kernel_names.zeros_like); }},
    {"ones_like", 2, {"x", "dtype"}, [](Given g) {
       return create_like(g[0], one, g[1], kernel_names.ones_like); }},
    {"fill", 2, {"out", "value"}, fill},
    {"copy", 1, {"x", "out"}, [](Given g) {
       return gather(g[0], g[1], [](NativePlan& plan, auto&...) { return plan.copy(); }); }},
    {"expand", 2, {"x", "shape", "out"}, [](Given g) {
       return gather(g[0], g[2], [g](NativePlan& plan, auto&...) { return plan.expand(g[1]); }); }},
    {"tile", 2, {"x", "reps", "out"}, [](Given g) {
       return gather(g[0], g[2], [g](NativePlan& plan, auto&...) { return plan.tile(g[1]); }); }},
    {"repeat", 3, {"x", "repeats", "axis", "out"}, repeat},
    {"pad", 3, {"x", "pad_width", "mode", "constant_values", "value", "out"}, pad},
    {"numpy.tile", 2, {}, tile_as_numpy},
    {"numpy.repeat", 3, {}, repeat_as_numpy},
    {"numpy.pad", 3, {nullptr, nullptr, nullptr, "constant_values"}, pad_as_numpy},
};
// clang-format on

}  // namespace

void bind_shortcuts(nb::module_& module) {
  zero = nb::int_(0).release(), one = nb::int_(1).release();
  module.attr("array_openers") = array_openers = nb::dict().release();
  module.attr("dtype_openers") = dtype_openers = nb::dict().release();
  nb::dict shortcuts;
  for (const Shortcut& shortcut : kShortcuts) {
    shortcuts[shortcut.name] =
        nb::cpp_function([&shortcut](nb::handle arguments, nb::handle options) {
          return shortcut(arguments, options);
        });
  }
  module.attr("shortcuts") = shortcuts;
}

}  // namespace tilefill
