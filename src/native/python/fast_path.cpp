#include "python/fast_path.h"

#include "core/lowering.h"

namespace tilefill {
namespace {

// From tilefill/_run/registry.py, which renews them at each change. They are not freed at exit.
struct Registry {
  nb::object selected, is_built_in;
  nb::dict answers;
  Size version = 0;
}* registry;

// Whether the registry would choose the native core for `kernel`.
bool is_built_in(nb::handle kernel, nb::handle named_backend) {
  nb::object backend = nb::borrow(named_backend);
  if (backend.is_none()) {
    PyObject* selected = nullptr;
    PyContextVar_Get(registry->selected.ptr(), nullptr, &selected);
    backend = checked(selected);
  }
  const nb::object key = backend.is_none() ? nb::borrow(kernel) : nb::make_tuple(kernel, backend);
  const nb::object answers = registry->answers;  // a late answer goes where nobody looks
  if (PyObject* known = PyDict_GetItem(answers.ptr(), key.ptr())) return known == Py_True;
  const nb::object answer = call(nb::object(registry->is_built_in), kernel, backend);
  answers[key] = answer;
  return answer.is(Py_True);
}

// Gives each axis its stride in `array`, which broadcasts over the trailing ones.
bool stretch(std::vector<Loop>& axes, Size Loop::* stride, Size Loop::* size, nb::handle object) {
  PyArrayObject* array = as_array(object);
  const int rank = PyArray_NDIM(array);
  if (size_t(rank) > axes.size()) return false;
  for (int i = 0; i < rank; ++i) {
    Loop& axis = axes[axes.size() - rank + i];
    if (PyArray_DIM(array, i) == 1) continue;
    if (PyArray_DIM(array, i) != axis.*size) return false;
    axis.*stride = PyArray_STRIDE(array, i);
  }
  return true;
}

// Some that pass the exact test in tilefill/_plan/layout.py fail this one.
bool has_distinct_elements(const std::vector<Loop>& axes, Size itemsize) {
  return std::all_of(axes.begin(), axes.end(), [&](const Loop& axis) {
    Size spanned = itemsize;  // by the axes with no larger stride
    for (const Loop& other : axes) {
      if (&other != &axis && std::abs(other.out_stride) <= std::abs(axis.out_stride))
        spanned += (other.size - 1) * std::abs(other.out_stride);
    }
    return axis.size < 2 || std::abs(axis.out_stride) >= spanned;
  });
}

// The result's shape and size, or a rank of -1 if a size is negative or it is too large to address.
struct Result {
  int rank = 0;
  npy_intp shape[NPY_MAXDIMS];
  Size elements = 1;

  Result(const NativePlan& plan, Size itemsize) {
    for (const Loop& axis : plan.axes) {
      if (axis.size < 0 || (axis.size && __builtin_mul_overflow(itemsize, axis.size, &itemsize))) {
        rank = -1;
        return;
      }
      elements *= shape[rank++] = axis.size;
    }
    if (plan.is_flat) shape[0] = elements, rank = 1;
  }
};

void lay_out_in_c_order(std::vector<Loop>& axes, Size stride) {
  for (size_t i = axes.size(); i-- > 0; stride *= axes[i].size) axes[i].out_stride = stride;
}

bool lay_out_as(NativePlan& plan, const Result& result, nb::handle out) {
  PyArrayObject* array = as_array(out);
  if (PyArray_NDIM(array) != result.rank ||
      !std::equal(result.shape, result.shape + result.rank, PyArray_DIMS(array))) {
    return false;
  }
  if (!result.elements) return true;
  if (plan.is_flat) {
    lay_out_in_c_order(plan.axes, PyArray_STRIDE(array, 0));
  } else {
    stretch(plan.axes, &Loop::out_stride, &Loop::size, out);
  }
  return has_distinct_elements(plan.axes, PyArray_ITEMSIZE(array));
}

// The twin of Plan.window, for axes that have their strides. False also for an empty window.
bool narrow(std::vector<Loop>& axes, Argument window, Offsets& offsets) {
  if (window.count() != Size(axes.size())) return false;
  for (size_t i = 0; i < axes.size(); ++i) {
    Loop& axis = axes[i];
    const Size start = window[i][0].integer(), end = window[i][1].integer();
    Size step = window[i][2].integer();
    if (start < 0 || end <= start || step < 1 || axis.step != 1) return false;
    const Size size = (end - start - 1) / step + 1;
    if (start + (size - 1) * step >= axis.size) return false;
    if (size == 1) step = 1;
    offsets.out += start * axis.out_stride, offsets.constant += start * axis.constant_stride;
    axis.out_stride *= step, axis.constant_stride *= step;
    axis.size = size, axis.start += start, axis.step = step;
  }
  return true;
}

nb::object run_recipe(nb::handle recipe, nb::handle source, nb::handle constant, nb::handle counts,
                      nb::handle out, nb::handle backend, nb::handle allocate) {
  if (!PyArray_CheckExact(source.ptr())) return nb::none();
  NativePlan plan(source);
  if (!plan.follow({recipe.ptr()})) return nb::none();
  return run_plain(plan, {nb::borrow(source), nb::borrow(constant), nb::borrow(counts),
                          nb::borrow(out), nb::borrow(backend), nb::borrow(allocate)});
}

}  // namespace

bool are_plain(nb::handle source, nb::handle constant, nb::handle counts, nb::handle out) {
  PyArray_Descr* dtype = PyArray_DESCR(as_array(source));
  if (PyDataType_REFCHK(dtype) || PyDataType_ELSIZE(dtype) == 0) return false;
  for (nb::handle other : {constant, out}) {
    if (other.is_none()) continue;
    if (!PyArray_CheckExact(other.ptr()) ||
        !PyArray_EquivTypes(PyArray_DESCR(as_array(other)), dtype))
      return false;
  }
  return out.is_none() ||
         (PyArray_ISWRITEABLE(as_array(out)) && !overlaps(out, source) &&
          (constant.is_none() || !overlaps(out, constant)) &&
          (counts.is_none() || !overlaps(out, nb::cast<const OwnedCounts&>(counts).owner)));
}

nb::object run_plain(NativePlan& plan, const PlainCall& given) {
  const auto& [source, constant, counts, out, backend, allocate, window, kept] = given;
  pause_if_exiting();
  // Python code runs further down, and may set the source's dtype. Its strides are copied before.
  const nb::object dtype = nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(source))));
  const Size itemsize = PyDataType_ELSIZE(as_dtype(dtype));
  if (!plan.is_for(source) || !are_plain(source, constant, counts, out) ||
      !stretch(plan.axes, &Loop::source_stride, &Loop::length, source) ||
      !(constant.is_none() || stretch(plan.axes, &Loop::constant_stride, &Loop::size, constant))) {
    return nb::none();
  }
  const Result result(plan, itemsize);
  if (result.rank < 0 || !(out.is_none() || lay_out_as(plan, result, out)) ||
      !is_built_in(plan.kernel, backend)) {
    return nb::none();
  }
  Offsets offsets{};
  if (window.is_given() &&
      (out.is_none() || plan.is_flat || !result.elements || !narrow(plan.axes, window, offsets))) {
    return nb::none();
  }

  nb::object handle = out, memory = handle;
  if (out.is_none()) {
    if (allocate.is_none()) {
      handle = memory = new_array(result.rank, result.shape, as_dtype(dtype), plan.is_zero);
    } else {
      const nb::object made =
          call(allocate, to_tuple(result.shape, result.rank), nb::bool_(plan.is_zero));
      handle = made[0], memory = made[1];
    }
    if (plan.is_zero) return handle;
    lay_out_in_c_order(plan.axes, itemsize);
  }
  if (!result.elements) return handle;
  Nest nest = lower({std::move(plan.axes), itemsize, itemsize, offsets}, {});
  if (kept) {
    *kept = nb::cast(Program(std::move(nest)));
    run_program(nb::cast<const Program&>(*kept), memory, source, constant, counts, nb::none());
  } else if (result.elements * itemsize < Program::kLeastForTables) {
    run_program(Program(std::move(nest)), memory, source, constant, counts, nb::none());
  } else {
    run_program(*recent_program(nest), memory, source, constant, counts, nb::none());
  }
  return handle;
}

Size registry_version() { return registry->version; }

void bind_fast_path(nb::module_& module) {
  registry = new Registry;
  module.def("choose_kernels_with", [](nb::object selected, nb::object is_built_in) {
    *registry = {selected, is_built_in, nb::dict(), registry->version + 1};
  });
  const auto any = nb::arg().none();
  module.def("run_plain", run_recipe, nb::arg(), any, any, any, any, any, any);
}

}  // namespace tilefill
