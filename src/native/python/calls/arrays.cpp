// The functions that write one array.
#include "python/calls/call.h"

namespace tilefill {
namespace {

using Given = Reader::Given;

nb::handle fill_kernel() { return TILEFILL_NAME("Fill"); }
nb::handle type_of(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

// Without a value, the result is zeros, which new memory already holds.
nb::object filled(Call& call, Argument value, const Sizes& shape, nb::handle kernel) {
  if (!call.result || call.result.quantized || !PyDataType_ISNUMBER(call.result.descr())) return {};
  return call.fill(value, shape, kernel);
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
  if (!given[0].is_given() || !given[1].object || !call.open_out(given[0])) return {};
  call.result = call.out.elements;
  return call.fill(given[1], call.out.shape, fill_kernel());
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

nb::object copy(Call& call, Given given) {
  enum { kX, kAsked, kOrder = kAsked + 4, kOut };
  const Sizes& shape = call.source.shape;
  if (!given[kOrder].is_missing_or("C") || !open(call, given[kX], given[kOut]) ||
      !call.convert(call.source.elements, Asked(given + kAsked), shape, 0)) {
    return {};
  }
  return call.write(rules::expand(shape, shape));
}

// The parameters that pad and pad_to share. The second is the widths, or the shape.
enum { kX, kSizes, kMode, kValue, kOrder, kOut, kAsked, kOwn = kAsked + 4 };
#define TILEFILL_PADDING "mode", "value", "order", "out", TILEFILL_ASKED

// `changed` has the axes that count as padded, whatever their widths.
nb::object padded(Call& call, Given given, const Sizes& widths, Argument value, AxisSet changed) {
  for (Size i = 0; i < widths.count(); ++i) changed |= AxisSet(widths[i] != 0) << i / 2;
  const std::optional<Map> map = rules::pad_map(given[kMode]);
  if (!given[kOrder].is_missing_or("C") ||
      !call.convert(call.source.elements, Asked(given + kAsked), call.source.shape, changed) ||
      (map == Map::Constant ? !call.set_padding(value) : bool(value.object))) {
    return {};
  }
  return call.write(rules::pad(call.source.shape, widths, map));
}

nb::object pad(Call& call, Given given) {
  const Argument value = given[kValue], constant_values = given[kOwn];
  if (!open(call, given[kX], given[kOut]) || (constant_values.object && value.is_given()))
    return {};
  const Sizes widths = rules::pad_widths(given[kSizes], call.source.shape.count());
  return padded(call, given, widths, value.is_given() ? value : constant_values, 0);
}

nb::object pad_to(Call& call, Given given) {
  const Argument placing[] = {given[kOwn], given[kSizes], given[kOwn + 1], given[kOwn + 2],
                              given[kOwn + 3]};
  const Sizes& shape = call.source.shape;
  Placement placement;
  if (!open(call, given[kX], given[kOut]) || !placement.read(placing, shape, false)) return {};
  Sizes widths(2 * shape.count(), 0);
  for (Size axis = 0; axis < shape.count(); ++axis) {
    const Size excess = shape[axis] - placement.slot[axis];
    const Size start =
        !placement.moves
            ? 0
            : start_for(excess, (excess > 0 ? placement.cuts : placement.padding)[axis]);
    widths[2 * axis] = -start, widths[2 * axis + 1] = start - excess;
  }
  const Argument value = given[kValue].is_given() ? given[kValue] : Argument();
  return padded(call, given, widths, value, placement.named);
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
  const Argument widths = given[kSizes], value = given[kValue];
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
      {"copy", 2, {"x", TILEFILL_ASKED, "order", "out"}, copy},
      {"pad", 3, {"x", "pad_width", TILEFILL_PADDING, "constant_values"}, pad},
      {"pad_to", 3, {"x", "shape", TILEFILL_PADDING, "axis", "multiple_of", "side", "truncate"}, pad_to},
      {"numpy.tile", 2, {"A", "reps"}, tile_as_numpy},
      {"numpy.repeat", 3, {"a", "repeats", "axis"}, repeat_as_numpy},
      {"numpy.pad", 3, {"array", "pad_width", "mode", "constant_values"}, pad_as_numpy},
  };
}
// clang-format on

}  // namespace tilefill
