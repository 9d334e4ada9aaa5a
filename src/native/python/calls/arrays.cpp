// The functions that write one array.
#include "python/calls/call.h"

namespace tilefill {
namespace {

using Given = Reader::Given;

nb::handle fill_kernel() { return TILEFILL_NAME("Fill"); }
nb::handle type_of(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

// Without a value, the result is zeros, which new memory already holds.
nb::object filled(Call& call, Argument value, const Sizes& shape, nb::handle kernel) {
  if (!call.result || call.result.quantized || !PyDataType_ISNUMBER(as_dtype(call.result.dtype)))
    return {};
  if (!value.object) return call.fill(call.result.zero(), shape, kernel, true);
  return call.fill(call.result.scalar(value), shape, kernel);
}

nb::object create(Call& call, Argument shape, Argument value, Argument dtype, nb::handle usual) {
  call.result = call.opener.with_dtype({}, dtype.is_given() ? dtype : Argument(usual));
  return filled(call, value, shape.integers(), fill_kernel());
}

nb::object create_like(Call& call, Argument x, Argument value, Argument dtype, nb::handle kernel) {
  Memory model;
  if (!call.opener.open(x, model)) return {};
  call.result = call.opener.with_dtype(model.elements, dtype);
  const bool keeps_library = bool(call.result.adapter) == bool(model.elements.adapter);
  return keeps_library ? filled(call, value, model.shape, kernel) : nb::object();
}

nb::object fill(Call& call, Given given) {
  if (!given[0].is_given() || !call.open_out(given[0])) return {};
  call.result = call.out.elements;
  return call.fill(call.result.scalar(given[1]), call.out.shape, fill_kernel());
}

bool open(Call& call, Argument x, Argument out) {
  return call.open_source(x) && call.open_out(out);
}

nb::object expand(Call& call, Given given) {
  if (!open(call, given[0], given[2])) return {};
  return call.write(rules::expand(call.source.shape, given[1].integers()));
}

nb::object tile(Call& call, Given given) {
  if (!open(call, given[0], given[2])) return {};
  return call.write(rules::tile(call.source.shape, given[1].integers()));
}

nb::object repeat(Call& call, Given given) {
  const Argument repeats = given[1], axis = given[2];
  if (!open(call, given[0], given[3])) return {};
  const bool is_one = repeats.integer() != Argument::kRefused;
  if (is_one || (axis.is_row() && repeats.count() == axis.count()))
    return call.write(rules::repeat(call.source.shape, repeats.integers(), axis));
  const nb::object counts = axis.is_row() ? nb::object() : call.opener.values(repeats);
  if (!counts || !(axis.is_given() || flatten(call.source))) return {};
  return call.write(call.repeat_by(counts, axis.is_given() ? axis.integer() : 0));
}

// The parameters that copy, pad and pad_to end with.
#define TILEFILL_CONVERTING "scale", "mean", "std", "order", "out"
bool open_converting(Call& call, Argument x, Given rest) {
  return (!rest[3].object || rest[3].is("C")) && open(call, x, rest[4]);
}

bool convert(Call& call, Argument dtype, Given rest, AxisSet changed) {
  const Asked asked{dtype, rest[0], rest[1], rest[2]};
  return call.convert(call.source.elements, asked, call.source.shape, changed);
}

nb::object copy(Call& call, Given given) {
  if (!open_converting(call, given[0], given + 2) || !convert(call, given[1], given + 2, 0))
    return {};
  return call.write(rules::expand(call.source.shape, call.source.shape));
}

// `rest` begins with the dtype. `changed` has the axes that count as padded, whatever their widths.
nb::object padded(Call& call, const Sizes& widths, Argument mode, Argument value, Given rest,
                  AxisSet changed = 0) {
  for (Size i = 0; i < widths.count(); ++i) changed |= AxisSet(widths[i] != 0) << i / 2;
  const std::optional<Map> map = rules::pad_map(mode);
  if (!convert(call, rest[0], rest + 1, changed)) return {};
  if (map != Map::Constant
          ? value.object != nullptr
          : !call.set_constant(call.result.scalar(value.object ? value : Argument(nb::int_(0))))) {
    return {};
  }
  return call.write(rules::pad(call.source.shape, widths, map));
}

nb::object pad(Call& call, Given given) {
  const Argument constant_values = given[3], value = given[4];
  if (!open_converting(call, given[0], given + 6) || (constant_values.object && value.is_given()))
    return {};
  const Sizes widths = rules::pad_widths(given[1], call.source.shape.count());
  return padded(call, widths, given[2], value.is_given() ? value : constant_values, given + 5);
}

nb::object pad_to(Call& call, Given given) {
  Placement placement;
  const Sizes& shape = call.source.shape;
  if (!open_converting(call, given[0], given + 9) ||
      !placement.read({given[3], given[1], given[4], given[5], given[6]}, shape, false)) {
    return {};
  }
  Sizes widths(2 * shape.count(), 0);
  for (Size axis = 0; axis < shape.count(); ++axis) {
    const Size excess = shape[axis] - placement.slot[axis];
    const Size start = start_for(excess, (excess > 0 ? placement.cuts : placement.padding)[axis]);
    widths[2 * axis] = -start, widths[2 * axis + 1] = start - excess;
  }
  const Argument value = given[7].is_given() ? given[7] : Argument();
  return padded(call, widths, given[2], value, given + 8, placement.named);
}

// The next three are for tilefill.numpy. They take only the calls for which NumPy agrees with us.
bool is_numpy(Argument x) { return x.object && PyArray_CheckExact(x.object); }

nb::object tile_as_numpy(Call& call, Given given) {
  const Sizes reps = given[1].integers();
  // With no copies to make, NumPy keeps the order of the input.
  const bool has_copies = reps != Sizes(reps.count(), 1);
  if (!is_numpy(given[0]) || !(has_copies || PyArray_IS_C_CONTIGUOUS(as_array(given[0]))))
    return {};
  return tile(call, given);
}

nb::object repeat_as_numpy(Call& call, Given given) {
  const Argument repeats = given[1];
  const bool is_plain = is_numpy(repeats)
                            ? PyArray_CanCastSafely(PyArray_TYPE(as_array(repeats)), NPY_INT64)
                            : !repeats.integers().has_negative();
  return is_numpy(given[0]) && is_plain && !given[2].is_row() ? repeat(call, given) : nb::object();
}

nb::object pad_as_numpy(Call& call, Given given) {
  const Argument widths = given[1], value = given[3];
  if (!is_numpy(given[0]) || PyArray_ISFORTRAN(as_array(given[0]))) return {};
  for (Size i = 0; i < widths.count(); ++i)
    if (widths[i].count() != widths[0].count() || widths[i].integers().has_negative()) return {};
  constexpr Size kExactInDouble = Size(1) << 53;  // NumPy rounds larger integers another way
  const bool is_small = value.integer() > -kExactInDouble && value.integer() < kExactInDouble;
  const bool casts_alike = !value.object || is_small || PyFloat_CheckExact(value.object);
  return casts_alike ? pad(call, given) : nb::object();
}

}  // namespace

// clang-format off
Readers array_readers() {
  return {
      {"full", 3, {"shape", "fill_value", "dtype"}, [](Call& call, Given g) {
         return g[1].object ? create(call, g[0], g[1], g[2], nb::handle(g[1]).type()) : nb::object(); }},
      {"zeros", 2, {"shape", "dtype"}, [](Call& call, Given g) {
         return create(call, g[0], {}, g[1], type_of(&PyFloat_Type)); }},
      {"ones", 2, {"shape", "dtype"}, [](Call& call, Given g) {
         return create(call, g[0], nb::int_(1), g[1], type_of(&PyFloat_Type)); }},
      {"full_like", 3, {"x", "fill_value", "dtype"}, [](Call& call, Given g) {
         return g[1].object ? create_like(call, g[0], g[1], g[2], fill_kernel()) : nb::object(); }},
      {"zeros_like", 2, {"x", "dtype"}, [](Call& call, Given g) {
         return create_like(call, g[0], {}, g[1], TILEFILL_NAME("ZerosLike")); }},
      {"ones_like", 2, {"x", "dtype"}, [](Call& call, Given g) {
         return create_like(call, g[0], nb::int_(1), g[1], TILEFILL_NAME("OnesLike")); }},
      {"fill", 2, {"out", "value"}, fill},
      {"expand", 2, {"x", "shape", "out"}, expand},
      {"tile", 2, {"x", "reps", "out"}, tile},
      {"repeat", 3, {"x", "repeats", "axis", "out"}, repeat},
      {"copy", 2, {"x", "dtype", TILEFILL_CONVERTING}, copy},
      {"pad", 3, {"x", "pad_width", "mode", "constant_values", "value", "dtype", TILEFILL_CONVERTING}, pad},
      {"pad_to", 3, {"x", "shape", "mode", "axis", "multiple_of", "side", "truncate", "value", "dtype",
                     TILEFILL_CONVERTING}, pad_to},
      {"numpy.tile", 2, {"A", "reps"}, tile_as_numpy},
      {"numpy.repeat", 3, {"a", "repeats", "axis"}, repeat_as_numpy},
      {"numpy.pad", 3, {"array", "pad_width", "mode", "constant_values"}, pad_as_numpy},
  };
}
// clang-format on

}  // namespace tilefill
