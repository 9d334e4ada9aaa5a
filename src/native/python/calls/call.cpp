#include "python/calls/call.h"

#include <cstring>

#include "python/shared.h"

namespace tilefill {
namespace {

// NumPy broadcasts larger factors sooner than the loop here does.
constexpr Size kMostFactors = 1024;

bool is_float(std::optional<Type> type) { return type >= Type::F16; }

// Writes `factor` to every cell of a gapless table of that shape.
void broadcast(const Memory& factor, const Sizes& shape, Byte* cell) {
  const Size width = factor.elements.itemsize();
  for (Size i = 0, count = shape.product(); i < count; ++i, cell += width) {
    Size address = factor.address, rest = i;
    for (Size back = 1; back <= factor.shape.count(); rest /= shape.end()[-back++]) {
      if (factor.shape.end()[-back] > 1)
        address += rest % shape.end()[-back] * factor.strides.end()[-back];
    }
    std::memcpy(cell, reinterpret_cast<const Byte*>(address), width);
  }
}

}  // namespace

bool Call::set_number(Memory& operand, nb::handle value) {
  if (!value && result.quantized) return set_number(operand, nb::int_(0));
  if (value && result.meaning) {
    const auto cast = [&] { return call_method(result.maker(), TILEFILL_NAME("cast"), value); };
    const nb::object stored = Argument(value).is_python_number() ? attempt(cast) : nb::object();
    return stored && (operand.read_view(stored), true);
  }
  Byte* const cell = numbers_[&operand == &constant];
  std::memset(cell, 0, kWidestNumber);
  operand.elements.dtype = result.dtype;
  operand.address = reinterpret_cast<Size>(cell);
  operand.addresses = {operand.address, operand.address + result.itemsize()};
  return result.itemsize() <= kWidestNumber && (!value || store_number(value, result.dtype, cell));
}

bool Call::convert_to(Elements wanted, const Elements& own) {
  result = std::move(wanted);
  if (!result || result.are_same_as(own)) return bool(result);
  const std::optional<Type> from = own.number_type(), to = result.number_type();
  if (from && to) conversion = Conversion{*from, *to, false, false, 0};
  return from && to;
}

bool Call::convert(const Elements& own, const Asked& asked, const Sizes& shape, AxisSet changed) {
  if (!asked.computes() && !asked.dtype.is_given()) {
    if (!result) result = own;  // or else `open_source` has seen to it
    return true;
  }
  if (!asked.computes()) return convert_to(opener.with_dtype(own, asked.dtype), own);
  if (asked.dtype.is_given()) {
    result = opener.with_dtype(own, asked.dtype);
  } else if (out) {
    result = out.elements;
  } else {
    result = is_float(own.number_type()) ? own : opener.with_dtype(own, dtype_numbered(NPY_FLOAT));
  }
  const std::optional<Type> from = own.number_type(),
                            to = result ? result.number_type() : std::nullopt;
  if (!from || !is_float(to)) return false;
  conversion = Conversion{*from, *to, true, asked.std.is_given(), 0};
  return read_factors(asked, shape, changed);
}

bool Call::read_factors(const Asked& asked, const Sizes& shape, AxisSet changed) {
  const bool is_double = conversion->working() == Type::F64;
  const nb::object dtype = dtype_numbered(is_double ? NPY_DOUBLE : NPY_FLOAT);
  const Argument given[] = {asked.scale, asked.mean, asked.std};
  Memory each[3];
  double numbers[3];  // room for the factors that are plain numbers
  Sizes stacked(1 + shape.count(), 1);
  stacked[0] = 3;
  for (int i = 0; i < 3; ++i) {
    if (!given[i].is_given()) continue;
    if (store_number(given[i], dtype, &numbers[i])) {
      each[i].elements.dtype = dtype, each[i].address = reinterpret_cast<Size>(&numbers[i]);
      continue;
    }
    nb::object values = opener.values(given[i]);
    const PyArray_Descr* kind = values ? PyArray_DESCR(as_array(values)) : nullptr;
    if (!kind || !(PyDataType_ISINTEGER(kind) || PyDataType_ISFLOAT(kind)) ||
        PyArray_SIZE(as_array(values)) > kMostFactors) {
      return false;
    }
    values = attempt([&] { return converted(values, as_dtype(dtype)->type_num); });
    if (!values) return false;
    each[i].read_view(values);
    const Size rank = each[i].shape.count();
    for (Size own = 0, axis = shape.count() - rank; own < rank; ++own, ++axis) {
      if (axis >= 0 && each[i].shape[own] == 1) continue;
      if (axis < 0 || each[i].shape[own] != shape[axis] || changed >> axis & 1) return false;
      stacked[1 + axis] = shape[axis];
    }
  }
  const Sizes plane = stacked.after_first();
  if (shape.has(0) || shape.count() == NPY_MAXDIMS || plane.product() > kMostFactors) return false;

  factors.read_view(new_array(stacked, dtype));
  conversion->factor_plane = factors.strides[0];
  const auto has_good_values = [&](auto* cells) {
    const Size count = plane.product();
    for (int i = 0; i < 3; ++i, cells += count) {
      each[i].anchor.check();
      // A step that is not taken gets the factor that changes nothing.
      each[i] ? broadcast(each[i], plane, reinterpret_cast<Byte*>(cells))
              : void(std::fill_n(cells, count, i != 1));
    }
    return std::count(cells - count, cells, 0) == 0;  // of the deviations
  };
  return is_double ? has_good_values(reinterpret_cast<double*>(factors.address))
                   : has_good_values(reinterpret_cast<float*>(factors.address));
}

MaybePlan Call::repeat_by(nb::handle repeats, Argument given_axis) {
  if (!given_axis.is_given() && !flatten(source)) return {};
  const Size axis = given_axis.is_given() ? given_axis.integer() : 0;
  PyArrayObject* array = as_array(repeats);
  // Those of uint64 that are too large turn negative, and so are refused.
  if (!PyArray_ISINTEGER(array) || PyArray_NDIM(array) > 1) return {};
  if (!attempt([&] { return &own_counts_.emplace(repeats); })) return {};
  const Counts& sums = own_counts_->counts;
  if (sums.length == 1) return rules::repeat(source.shape, Sizes(1, sums.total), nb::int_(axis));
  counts = &*own_counts_;
  return rules::repeat_by_counts(source.shape, axis, sums.length, sums.total);
}

bool open_tensor(Opener& opener, nb::handle given, Memory& memory, Access access) {
  if (!given || opener.open(given, memory, access)) return bool(given);
  const bool is_scalar = Argument(given).is_python_number() ||
                         PyArray_IsScalar(given.ptr(), Number) ||
                         PyArray_IsScalar(given.ptr(), Bool);
  const nb::object view = attempt([&] {
    if (is_scalar && access == Access::Read) return checked(PyArray_FROM_O(given.ptr()));
    return call(shared()->hooks.open_foreign, given, nb::bool_(access == Access::Write));
  });
  if (!view || !opener.open(view, memory, access)) return false;
  memory.array = nb::borrow(given);
  return true;
}

bool flatten(Memory& array) {
  Size stride = array.elements.itemsize();
  for (Size axis = array.shape.count(); axis-- > 0; stride *= array.shape[axis])
    if (array.shape[axis] > 1 && array.strides[axis] != stride) return false;
  array.shape = Sizes(1, array.shape.product());
  array.strides = Sizes(1, array.elements.itemsize());
  return true;
}

}  // namespace tilefill
