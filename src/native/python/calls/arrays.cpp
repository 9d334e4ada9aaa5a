// The functions that write one array.
#include "python/calls/call.h"

namespace tilefill {
namespace {

nb::handle type_of(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

// Without a value, the result is zeros, which new memory already holds.
nb::object filled(Call& call, Argument value, const Sizes& shape, nb::handle kernel) {
  const bool is_number = call.result && PyDataType_ISNUMBER(call.result.descr());
  return is_number ? call.fill(value, shape, kernel) : nb::object();
}

nb::object create(Call& call, Argument shape, Argument value, Argument dtype, Argument usual) {
  call.result = call.opener.with_dtype({}, dtype.is_given() ? dtype : usual);
  return filled(call, value, shape.integers(), TILEFILL_NAME("Fill"));
}

nb::object full(Call& call, Given given) {
  const auto [shape, value, dtype] = given.take<3>();
  return value.object ? create(call, shape, value, dtype, nb::handle(value).type()) : nb::object();
}

template <bool is_zero>
nb::object zeros_or_ones(Call& call, Given given) {
  const auto [shape, dtype] = given.take<2>();
  return create(call, shape, is_zero ? nb::object() : nb::int_(1), dtype, type_of(&PyFloat_Type));
}

nb::object create_like(Call& call, Argument x, Argument value, Argument dtype, nb::handle kernel) {
  Memory model;
  if (!call.opener.open(x, model)) return {};
  call.result = call.opener.with_dtype(model.elements, dtype);
  const bool keeps_library = bool(call.result.adapter) == bool(model.elements.adapter);
  return keeps_library ? filled(call, value, model.shape, kernel) : nb::object();
}

nb::object full_like(Call& call, Given given) {
  const auto [x, value, dtype] = given.take<3>();
  return value.object ? create_like(call, x, value, dtype, TILEFILL_NAME("Fill")) : nb::object();
}

nb::object fill(Call& call, Given given) {
  const auto [out, value] = given.take<2>();
  if (!out.is_given() || !value.object || !call.open_out(out)) return {};
  call.result = call.out.elements;
  return call.fill(value, call.out.shape, TILEFILL_NAME("Fill"));
}

bool open(Call& call, Argument x, Argument out) {
  return call.open_source(x) && call.open_out(out);
}

nb::object expand(Call& call, Given given) {
  const auto [x, shape, out] = given.take<3>();
  return open(call, x, out) ? call.write(rules::expand(call.source.shape, shape.integers()))
                            : nb::object();
}

nb::object tile(Call& call, Given given) {
  const auto [x, reps, out] = given.take<3>();
  return open(call, x, out) ? call.write(rules::tile(call.source.shape, reps.integers()))
                            : nb::object();
}

nb::object repeat(Call& call, Given given) {
  const auto [x, repeats, axis, out] = given.take<4>();
  if (!open(call, x, out)) return {};
  const bool is_one = repeats.integer() != Argument::kRefused;
  if (is_one || (axis.is_row() && repeats.count() == axis.count()))
    return call.write(rules::repeat(call.source.shape, repeats.integers(), axis));
  const nb::object counts = axis.is_row() ? nb::object() : call.opener.values(repeats);
  return counts ? call.write(call.repeat_by(counts, axis)) : nb::object();
}

nb::object copy(Call& call, Given given) {
  const auto [x] = given.take<1>();
  const Asked asked = Asked::from(given);
  const auto [order, out] = given.take<2>();
  const Sizes& shape = call.source.shape;
  if (!order.is_missing_or("C") || !open(call, x, out) ||
      !call.convert(call.source.elements, asked, shape, 0))
    return {};
  return call.write(rules::expand(shape, shape));
}

// `changed` has the axes that count as padded, whatever their widths.
nb::object padded(Call& call, const Sizes& widths, Argument mode, Argument value,
                  const Asked& asked, AxisSet changed) {
  for (Size i = 0; asked.computes() && i < widths.count(); ++i)
    changed |= AxisSet(widths[i] != 0) << i / 2;
  const std::optional<Map> map = rules::pad_map(mode);
  if (!call.convert(call.source.elements, asked, call.source.shape, changed) ||
      (map == Map::Constant ? !call.set_padding(value) : bool(value.object))) {
    return {};
  }
  return call.write(rules::pad(call.source.shape, widths, map));
}

nb::object pad(Call& call, Given given) {
  const auto [x, pad_width, mode, constant_values, value, order, out] = given.take<7>();
  if (!order.is_missing_or("C") || (constant_values.object && value.is_given()) ||
      !open(call, x, out))
    return {};
  const Sizes widths = rules::pad_widths(pad_width, call.source.shape.count());
  return padded(call, widths, mode, value.is_given() ? value : constant_values, Asked::from(given),
                0);
}

nb::object pad_to(Call& call, Given given) {
  const auto [x, shape, mode, axis, multiple_of, side, truncate, value, order, out] =
      given.take<10>();
  const Sizes& lengths = call.source.shape;
  Placement placement;
  if (!order.is_missing_or("C") || !open(call, x, out) ||
      !placement.read({shape, axis, multiple_of, side, truncate}, lengths, false)) {
    return {};
  }
  Sizes widths;
  widths.resize(2 * lengths.count());
  for (Size i = 0; i < lengths.count(); ++i) {
    const Size excess = lengths[i] - placement.slot[i];
    const Size start = placement.start(i, excess);
    widths[2 * i] = -start, widths[2 * i + 1] = start - excess;
  }
  return padded(call, widths, mode, value.is_given() ? value : Argument(), Asked::from(given),
                placement.named);
}

// The next three are for tilefill.numpy. They take only the calls for which NumPy agrees with us.
bool is_ndarray(Argument x) { return x.object && PyArray_CheckExact(x.object); }

nb::object tile_as_numpy(Call& call, Given given) {
  const auto [x, reps] = Given(given).take<2>();
  // With no copies to make, NumPy keeps the order of the input.
  const Sizes counts = reps.integers();
  const bool has_copies = counts != Sizes(counts.count(), 1);
  const bool agrees = is_ndarray(x) && (has_copies || PyArray_IS_C_CONTIGUOUS(as_array(x)));
  return agrees ? tile(call, given) : nb::object();
}

nb::object repeat_as_numpy(Call& call, Given given) {
  const auto [x, repeats, axis] = Given(given).take<3>();
  const bool are_whole = is_ndarray(repeats)
                             ? PyArray_CanCastSafely(PyArray_TYPE(as_array(repeats)), NPY_INT64)
                             : !repeats.integers().has_negative();
  return is_ndarray(x) && are_whole && !axis.is_row() ? repeat(call, given) : nb::object();
}

nb::object pad_as_numpy(Call& call, Given given) {
  const auto [x, widths, mode, value] = Given(given).take<4>();
  if (!is_ndarray(x) || PyArray_ISFORTRAN(as_array(x))) return {};
  for (Size i = 0; i < widths.count(); ++i)
    if (widths[i].count() != widths[0].count() || widths[i].integers().has_negative()) return {};
  constexpr Size kExactInDouble = Size(1) << 53;  // NumPy rounds larger integers another way
  const bool is_small = value.integer() > -kExactInDouble && value.integer() < kExactInDouble;
  const bool casts_alike = !value.object || is_small || PyFloat_CheckExact(value.object);
  return casts_alike ? pad(call, given) : nb::object();
}

}  // namespace

nb::object zeros_like(Call& call, Given given) {
  const auto [x, dtype] = given.take<2>();
  return create_like(call, x, {}, dtype, TILEFILL_NAME("ZerosLike"));
}

nb::object ones_like(Call& call, Given given) {
  const auto [x, dtype] = given.take<2>();
  return create_like(call, x, nb::int_(1), dtype, TILEFILL_NAME("OnesLike"));
}

// clang-format off
Readers array_readers() {
  return {
      {"full", 3, {"shape", "fill_value", "dtype"}, full},
      {"zeros", 2, {"shape", "dtype"}, zeros_or_ones<true>},
      {"ones", 2, {"shape", "dtype"}, zeros_or_ones<false>},
      {"full_like", 3, {"x", "fill_value", "dtype"}, full_like},
      {"zeros_like", 2, {"x", "dtype"}, zeros_like},
      {"ones_like", 2, {"x", "dtype"}, ones_like},
      {"fill", 2, {"out", "value"}, fill},
      {"expand", 2, {"x", "shape", "out"}, expand},
      {"tile", 2, {"x", "reps", "out"}, tile},
      {"repeat", 3, {"x", "repeats", "axis", "out"}, repeat},
      {"copy", 2, {"x", TILEFILL_ASKED, "order", "out"}, copy},
      {"pad", 3, {"x", "pad_width", "mode", "constant_values", "value", "order", "out",
                  TILEFILL_ASKED}, pad},
      {"pad_to", 3, {"x", "shape", "mode", "axis", "multiple_of", "side", "truncate", "value",
                     "order", "out", TILEFILL_ASKED}, pad_to},
      {"numpy.tile", 2, {"A", "reps"}, tile_as_numpy},
      {"numpy.repeat", 3, {"a", "repeats", "axis"}, repeat_as_numpy},
      {"numpy.pad", 3, {"array", "pad_width", "mode", "constant_values"}, pad_as_numpy},
  };
}
// clang-format on

}  // namespace tilefill
