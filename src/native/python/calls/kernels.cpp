// kernels.run: the twins of the rules in tilefill/kernels/_operations.py and _onnx.py.
#include "python/calls/call.h"

namespace tilefill {
namespace {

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
  if (!values) return Sizes(1, Argument::kRefused);
  PyArrayObject* array = as_array(values);
  const bool has_shape = rows < 0 ? PyArray_NDIM(array) == 1
                                  : PyArray_NDIM(array) == 2 && PyArray_DIM(array, 0) == rows &&
                                        PyArray_DIM(array, 1) == 2;
  if (!has_shape || PyArray_SIZE(array) > 2 * NPY_MAXDIMS) return Sizes(1, Argument::kRefused);
  const nb::object gapless =
      converted(values, PyArray_ITEMSIZE(array) == 4 ? NPY_INT32 : NPY_INT64);
  const void* first = PyArray_DATA(as_array(gapless));
  const Size count = PyArray_SIZE(as_array(gapless));
  return PyArray_ITEMSIZE(as_array(gapless)) == 4
             ? Sizes::of(static_cast<const int32_t*>(first), count)
             : Sizes::of(static_cast<const int64_t*>(first), count);
}

bool open_input(Call& call, Argument given) {
  return open_tensor(call.opener, given, call.source) && (call.result = call.source.elements);
}

// An attr's value becomes float32 unless it is a bool, as in TensorFlow.js.
nb::object fill_from_attrs(Call& call, Argument shape, Argument value, Argument dtype) {
  if (!value.is_python_number()) return {};
  const nb::object usual = dtype_numbered(PyBool_Check(value.object) ? NPY_BOOL : NPY_FLOAT);
  call.result = call.opener.with_dtype({}, dtype.is_given() ? dtype : Argument(usual));
  return call.result ? call.fill(value, shape.integers(), TILEFILL_NAME("Fill")) : nb::object();
}

nb::object fill(Call& call, Given given) {
  const auto [dims, value, shape_attr, value_attr, dtype_attr] = given.take<5>();
  if (!dims.object && !value.object)
    return fill_from_attrs(call, shape_attr, value_attr, dtype_attr);
  if (!value.object || shape_attr.object || value_attr.object || dtype_attr.object) return {};
  const Sizes shape = sizes_in(call, dims);
  if (PyArray_IsScalar(value.object, Number)) {  // it needs no array around it
    call.result = {checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(value.object)))};
    return call.fill(value, shape, TILEFILL_NAME("Fill"));
  }
  if (!open_input(call, value) || call.source.shape.count()) return {};
  // A quantized int16 must have the zero point 0, which `_check_int16` sees to.
  if (call.result.quantized && call.result.itemsize() == 2) return {};
  return call.write(rules::fill({}, shape, TILEFILL_NAME("Fill")));
}

nb::object tile(Call& call, Given given) {
  const auto [input, multiples] = given.take<2>();
  const Sizes reps = sizes_in(call, multiples);
  if (!open_input(call, input) || reps.count() != call.source.shape.count()) return {};
  return call.write(rules::tile(call.source.shape, reps));
}

nb::object broadcast_to(Call& call, Given given) {
  const auto [input, shape] = given.take<2>();
  const Sizes sizes = sizes_in(call, shape);
  return open_input(call, input) ? call.write(rules::expand(call.source.shape, sizes))
                                 : nb::object();
}

// A Python number is a real value, and a tensor must hold the input's elements.
bool read_constant(Call& call, Argument value) {
  if (!value.object || value.is_python_number()) return call.set_number(call.constant, value);
  return open_tensor(call.opener, value, call.constant) &&
         call.constant.elements.are_same_as(call.result);
}

nb::object pad(Call& call, Given given) {
  const auto [input, paddings, value] = given.take<3>();
  if (!open_input(call, input)) return {};
  const Sizes widths = sizes_in(call, paddings, call.source.shape.count());
  if (widths.has_negative() || !read_constant(call, value) || call.constant.shape.count())
    return {};
  return call.write(rules::pad(call.source.shape, widths, Map::Constant));
}

nb::object mirror_pad(Call& call, Given given) {
  const auto [input, paddings, mode] = given.take<3>();
  const bool reflects = mode.is("reflect") || mode.is("REFLECT");
  if (!(reflects || mode.is("symmetric") || mode.is("SYMMETRIC")) || !open_input(call, input))
    return {};
  const Sizes& shape = call.source.shape;
  const Sizes widths = sizes_in(call, paddings, shape.count());
  for (Size i = 0; i < widths.count(); ++i)
    if (widths[i] < 0 || widths[i] > shape[i / 2] - reflects) return {};
  return call.write(rules::pad(shape, widths, reflects ? Map::Reflect : Map::Symmetric));
}

nb::object repeat(Call& call, Given given) {
  const auto [input, repeats, axis] = given.take<3>();
  const nb::object counts = index_tensor(call, repeats);
  return counts && open_input(call, input) ? call.write(call.repeat_by(counts, axis))
                                           : nb::object();
}

// ONNX's attributes come as bytes, and it has no symmetric mode.
std::optional<Map> onnx_map(Argument mode) {
  if (!mode.is_given()) return Map::Constant;
  const auto decode = [mode] {
    return checked(PyUnicode_FromEncodedObject(mode.object, "ascii", nullptr));
  };
  const nb::object text = PyBytes_CheckExact(mode.object) ? attempt(decode) : nb::borrow(mode);
  const std::optional<Map> map = text ? rules::pad_map(text) : std::nullopt;
  return map == Map::Symmetric ? std::nullopt : map;
}

nb::object onnx_pad(Call& call, Given given) {
  const auto [data, given_pads, value, axes, mode] = given.take<5>();
  const Sizes pads = sizes_in(call, given_pads);
  const Sizes named = axes.is_given() ? sizes_in(call, axes) : Sizes();
  if (!open_input(call, data)) return {};
  const Size rank = call.source.shape.count(), count = axes.is_given() ? named.count() : rank;
  if (pads.count() != 2 * count) return {};
  Sizes widths(2 * rank, 0), seen(rank, 0);
  for (Size i = 0; i < count; ++i) {
    const Size axis = axes.is_given() ? rules::axis_among(named[i], rank) : i;
    if (axis < 0 || seen[axis]++) return {};
    widths[2 * axis] = pads[i], widths[2 * axis + 1] = pads[count + i];
  }
  const std::optional<Map> map = onnx_map(mode);
  if (map != Map::Constant) {  // for these modes, crops and empty inputs have rules of their own
    if (widths.has_negative() || call.source.shape.has(0)) return {};
  } else if (!read_constant(call, value.is_given() ? value : Argument()) ||
             call.constant.shape.product() != 1) {
    return {};
  }
  return call.write(rules::pad(call.source.shape, widths, map));
}

// The input and the shape broadcast against each other.
nb::object onnx_expand(Call& call, Given given) {
  const auto [input, given_shape] = given.take<2>();
  const Sizes wanted = sizes_in(call, given_shape);
  if (!open_input(call, input)) return {};
  const Sizes& own = call.source.shape;
  Sizes shape(std::max(own.count(), wanted.count()), 1);
  std::copy_backward(own.begin(), own.end(), shape.end());
  for (Size back = 1; back <= wanted.count(); ++back)
    if (wanted.end()[-back] != 1) shape.end()[-back] = wanted.end()[-back];
  return call.write(rules::expand(own, shape));
}

nb::object constant_of_shape(Call& call, Given given) {
  const auto [input, value] = given.take<2>();
  const Sizes shape = sizes_in(call, input);
  if (!value.is_given()) {
    call.result = {dtype_numbered(NPY_FLOAT)};
    return call.fill({}, shape, TILEFILL_NAME("Fill"));
  }
  if (!open_input(call, value) || call.source.shape.product() != 1) return {};
  return call.write(rules::fill({}, shape, TILEFILL_NAME("Fill")));
}

}  // namespace

Readers kernel_readers() {
  return {
      {"Fill", 2, {"dims", "value", "shape", "value", "dtype"}, fill},
      {"ZerosLike", 1, {"input"}, zeros_like},
      {"OnesLike", 1, {"input"}, ones_like},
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

}  // namespace tilefill
