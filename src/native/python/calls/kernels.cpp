// kernels.run: the twins of the rules in tilefill/kernels/_operations.py and _onnx.py.
#include "python/calls/call.h"

namespace tilefill {
namespace {

using Given = Reader::Given;
const Sizes kRefused(1, Argument::kRefused);

// An input that decides the output's shape, if it is an int32 or int64 tensor.
nb::object index_tensor(Call& call, Argument given) {
  const bool is_number = given.integer() != Argument::kRefused;
  const nb::object values = is_number ? converted(given, NPY_INT64) : call.opener.values(given);
  const bool is_index =
      values && PyArray_ISSIGNED(as_array(values)) && PyArray_ITEMSIZE(as_array(values)) >= 4;
  return is_index ? values : nb::object();
}

// The numbers of a vector, or of a table of `rows` pairs.
Sizes sizes_in(Call& call, Argument given, Size rows = -1) {
  if (given.is_row() && rows < 0) return given.integers();
  const nb::object values = index_tensor(call, given);
  if (!values) return kRefused;
  PyArrayObject* array = as_array(values);
  const bool has_shape = rows < 0 ? PyArray_NDIM(array) == 1
                                  : PyArray_NDIM(array) == 2 && PyArray_DIM(array, 0) == rows &&
                                        PyArray_DIM(array, 1) == 2;
  if (!has_shape || PyArray_SIZE(array) > 2 * NPY_MAXDIMS) return kRefused;
  const nb::object gapless =
      converted(values, PyArray_ITEMSIZE(array) == 4 ? NPY_INT32 : NPY_INT64);
  const void* first = PyArray_DATA(as_array(gapless));
  const Size count = PyArray_SIZE(as_array(gapless));
  return PyArray_ITEMSIZE(as_array(gapless)) == 4
             ? Sizes::of(static_cast<const int32_t*>(first), count)
             : Sizes::of(static_cast<const int64_t*>(first), count);
}

bool open_input(Call& call, Argument given) {
  if (!open_tensor(call.opener, given, call.source)) return false;
  call.result = call.source.elements;
  return true;
}

// An attr's value becomes float32 unless it is a bool, as in TensorFlow.js.
nb::object fill_from_attrs(Call& call, Argument shape, Argument value, Argument dtype) {
  if (!value.is_python_number()) return {};
  const nb::object usual = dtype_numbered(PyBool_Check(value.object) ? NPY_BOOL : NPY_FLOAT);
  call.result = call.opener.with_dtype({}, dtype.is_given() ? dtype : Argument(usual));
  if (!call.result) return {};
  return call.fill(value, shape.integers(), TILEFILL_NAME("Fill"));
}

nb::object fill(Call& call, Given given) {
  if (!given[0].object && !given[1].object)
    return fill_from_attrs(call, given[2], given[3], given[4]);
  if (given[2].object || given[3].object || given[4].object) return {};
  const Sizes shape = sizes_in(call, given[0]);
  if (given[1].object &&
      PyArray_IsScalar(given[1].object, Number)) {  // it needs no array around it
    call.result.dtype =
        checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(given[1].object)));
    return call.fill(given[1], shape, TILEFILL_NAME("Fill"));
  }
  if (!open_input(call, given[1]) || call.source.shape.count()) return {};
  if (call.result.quantized && call.result.itemsize() == 2)
    return {};  // int16 has a rule of its own
  return call.write(rules::fill({}, shape, TILEFILL_NAME("Fill")));
}

nb::object fill_like(Call& call, Argument input, Size number, nb::handle kernel) {
  Memory model;
  if (!call.opener.open(input, model)) return {};
  call.result = model.elements;
  return call.fill(number ? nb::int_(number) : nb::object(), model.shape, kernel);
}

nb::object tile(Call& call, Given given) {
  const Sizes reps = sizes_in(call, given[1]);
  if (!open_input(call, given[0]) || reps.count() != call.source.shape.count()) return {};
  return call.write(rules::tile(call.source.shape, reps));
}

nb::object broadcast_to(Call& call, Given given) {
  const Sizes shape = sizes_in(call, given[1]);
  return open_input(call, given[0]) ? call.write(rules::expand(call.source.shape, shape))
                                    : nb::object();
}

// A Python number is a real value, and a tensor must hold the input's elements.
bool read_constant(Call& call, Argument value) {
  if (!value.object) return call.set_number(call.constant, {});
  if (value.is_python_number()) return call.set_number(call.constant, value);
  return open_tensor(call.opener, value, call.constant) &&
         call.constant.elements.are_same_as(call.result);
}

nb::object pad(Call& call, Given given) {
  if (!open_input(call, given[0])) return {};
  const Sizes widths = sizes_in(call, given[1], call.source.shape.count());
  if (widths.has_negative() || !read_constant(call, given[2]) || call.constant.shape.count())
    return {};
  return call.write(rules::pad(call.source.shape, widths, Map::Constant));
}

nb::object mirror_pad(Call& call, Given given) {
  const Argument mode = given[2];
  const bool reflects = mode.is("reflect") || mode.is("REFLECT");
  if (!(reflects || mode.is("symmetric") || mode.is("SYMMETRIC")) || !open_input(call, given[0]))
    return {};
  const Sizes& shape = call.source.shape;
  const Sizes widths = sizes_in(call, given[1], shape.count());
  for (Size i = 0; i < widths.count(); ++i)
    if (widths[i] < 0 || widths[i] > shape[i / 2] - reflects) return {};
  return call.write(rules::pad(shape, widths, reflects ? Map::Reflect : Map::Symmetric));
}

nb::object repeat(Call& call, Given given) {
  const Argument axis = given[2];
  const nb::object repeats = index_tensor(call, given[1]);
  if (!repeats || !open_input(call, given[0]) || !(axis.is_given() || flatten(call.source)))
    return {};
  return call.write(call.repeat_by(repeats, axis.is_given() ? axis.integer() : 0));
}

nb::object onnx_pad(Call& call, Given given) {
  const Argument value = given[2], axes = given[3], mode = given[4];
  const Sizes pads = sizes_in(call, given[1]);
  const Sizes named = axes.is_given() ? sizes_in(call, axes) : Sizes();
  const nb::object text = mode.object && PyBytes_CheckExact(mode.object) ? attempt([&] {
    return checked(PyUnicode_FromEncodedObject(mode.object, "ascii", nullptr));
  })
                                                                         : nb::borrow(mode);
  const std::optional<Map> map =
      mode.is_given() ? rules::pad_map(text ? Argument(text) : mode) : Map::Constant;
  if (map == Map::Symmetric || !open_input(call, given[0])) return {};
  const Size rank = call.source.shape.count(), count = axes.is_given() ? named.count() : rank;
  if (pads.count() != 2 * count) return {};
  Sizes widths(2 * rank, 0), seen(rank, 0);
  for (Size i = 0; i < count; ++i) {
    const Size axis = axes.is_given() ? rules::axis_among(named[i], rank) : i;
    if (axis < 0 || seen[axis]++) return {};
    widths[2 * axis] = pads[i], widths[2 * axis + 1] = pads[count + i];
  }
  // The modes that copy must see only what a crop leaves.
  if (map != Map::Constant ? widths.has_negative()
                           : !read_constant(call, value.is_given() ? value : Argument()) ||
                                 call.constant.shape.product() != 1) {
    return {};
  }
  return call.write(rules::pad(call.source.shape, widths, map));
}

// The input and the shape broadcast against each other.
nb::object onnx_expand(Call& call, Given given) {
  const Sizes wanted = sizes_in(call, given[1]);
  if (!open_input(call, given[0])) return {};
  const Sizes& own = call.source.shape;
  Sizes shape(std::max(own.count(), wanted.count()), 1);
  std::copy_backward(own.begin(), own.end(), shape.end());
  for (Size back = 1; back <= wanted.count(); ++back)
    if (wanted.end()[-back] != 1) shape.end()[-back] = wanted.end()[-back];
  return call.write(rules::expand(own, shape));
}

nb::object constant_of_shape(Call& call, Given given) {
  const Sizes shape = sizes_in(call, given[0]);
  const nb::object value =
      given[1].is_given() ? nb::borrow(given[1]) : new_array({}, dtype_numbered(NPY_FLOAT), true);
  if (!open_input(call, value) || call.source.shape.product() != 1) return {};
  return call.write(rules::fill({}, shape, TILEFILL_NAME("Fill")));
}

}  // namespace

// clang-format off
Readers kernel_readers() {
  return {
      {"Fill", 2, {"dims", "value", "shape", "value", "dtype"}, fill},
      {"ZerosLike", 1, {"input"}, [](Call& call, Given g) { return fill_like(call, g[0], 0, TILEFILL_NAME("ZerosLike")); }},
      {"OnesLike", 1, {"input"}, [](Call& call, Given g) { return fill_like(call, g[0], 1, TILEFILL_NAME("OnesLike")); }},
      {"Tile", 2, {"input", "multiples"}, tile},
      {"BroadcastTo", 2, {"input", "shape"}, broadcast_to},
      {"Pad", 3, {"input", "paddings", "constant_value"}, pad},
      {"MirrorPad", 2, {"input", "paddings", "mode"}, mirror_pad},
      {"Repeat", 2, {"input", "repeats", "axis"}, repeat},
      {"onnx.Pad", 4, {"data", "pads", "constant_value", "axes", "mode"}, onnx_pad},
      {"onnx.Expand", 2, {"input", "shape"}, onnx_expand},
      {"onnx.Tile", 2, {"input", "repeats"}, tile},
      {"onnx.ConstantOfShape", 1, {"input", "value"}, constant_of_shape},
  };
}
// clang-format on

}  // namespace tilefill
