// From a request to its program. A check here may be stricter than the general route's, never
// laxer.
#include "core/lowering.h"
#include "python/request.h"
#include "python/shared.h"

namespace tilefill {
namespace {

using Axes = std::vector<Loop>;

// The size of the result, or -1 if a size is negative or it is too large to address.
Size measure(const Plan& plan, Size itemsize, Sizes& shape) {
  if (plan.axes.size() > NPY_MAXDIMS) return -1;
  const Size rank = plan.axes.size();
  if (plan.joined < 0 || plan.joined >= std::max<Size>(rank, 1)) return -1;
  shape.resize(rank - plan.joined);
  Size elements = 1, reach = itemsize;
  for (Size i = 0; i < rank; ++i) {
    const Size size = plan.axes[i].size;
    if (size < 0 || (size && product_overflows(reach, size, reach))) return -1;
    elements *= size;
    if (i >= plan.joined) shape[i - plan.joined] = i == plan.joined ? elements : size;
  }
  return elements * itemsize;
}

// Gives each axis its `stride` in an array that broadcasts against the axes' `size`.
// `skipped` axes at the front of the array are left out.
bool stretch(Axes& axes, Size Loop::* stride, Size Loop::* size, const Memory& array,
             Size skipped = 0) {
  for (Size own = array.shape.count(), i = axes.size(); own-- > skipped;) {
    if (--i >= 0 && array.shape[own] == axes[i].*size) {
      axes[i].*stride = array.shape[own] > 1 ? array.strides[own] : 0;
    } else if (array.shape[own] != 1) {
      return false;
    }
  }
  return true;
}

// For the first `count` axes, of which the last gets `stride`.
void lay_out_in_c_order(Axes& axes, Size count, Size stride) {
  for (Size i = count; i-- > 0; stride *= axes[i].size) axes[i].out_stride = stride;
}

// Some that pass the exact test in tilefill/_plan/layout.py fail this one.
bool has_distinct_elements(const Axes& axes, Size itemsize) {
  return std::all_of(axes.begin(), axes.end(), [&](const Loop& axis) {
    Size spanned = itemsize;  // by the axes with no larger stride
    for (const Loop& other : axes) {
      if (&other != &axis && std::abs(other.out_stride) <= std::abs(axis.out_stride))
        spanned += (other.size - 1) * std::abs(other.out_stride);
    }
    return axis.size < 2 || std::abs(axis.out_stride) >= spanned;
  });
}

// Whether every operand holds plain bytes of the right width. Objects go only where the general
// route sends them, since the registry gives them to another back end.
bool have_bytes(const Request& request) {
  const Size itemsize = request.result.itemsize();
  const auto suits = [&](const Elements& elements, Size width) {
    const PyArray_Descr* dtype = elements.descr();
    if (!dtype) return true;
    if (request.is_checked && request.batch && request.result.holds_objects())
      return elements.holds_objects();
    return !PyDataType_REFCHK(dtype) && PyDataType_ELSIZE(dtype) == width;
  };
  const std::optional<Conversion>& conversion = request.conversion;
  const Elements& source = request.batch ? request.batch->elements : request.source.elements;
  const bool on_host = request.source.on_host && request.constant.on_host && request.out.on_host &&
                       (!request.batch || request.batch->on_host);
  return on_host && itemsize > 0 && source && suits(request.result, itemsize) &&
         suits(source, conversion ? kSizeOf[int(conversion->source)] : itemsize) &&
         suits(request.constant.elements, itemsize) && suits(request.out.elements, itemsize);
}

// Whether `out` can be written while the operands are read, with no error on the way.
bool is_safe_to_write(const Request& request) {
  const Memory& out = request.out;
  if (out.overlaps(request.source) || out.overlaps(request.constant) ||
      (request.counts && out.overlaps(request.counts->memory)) ||
      (request.batch && request.batch->overlaps(out)) ||
      !has_distinct_elements(request.plan->axes, out.elements.itemsize())) {
    return false;
  }
  if (!request.conversion || request.conversion->result < Type::F16) return true;
  return call(shared()->hooks.overflow_raises).is(Py_False);
}

bool stretch_operands(Request& request) {
  Axes& axes = request.plan->axes;
  if (const Batch* batch = request.batch) {
    if (Size(axes.size()) < batch->items.rank) return false;
    for (Size i = 1; i <= batch->items.rank; ++i)
      axes.end()[-i].source_stride = batch->strides.end()[-i];
  } else {
    uint64_t elements = 1;  // a source does not broadcast: the plan has its lengths
    for (const Loop& axis : axes) elements *= axis.length;
    if (Size(elements) != request.source.shape.product() ||
        !stretch(axes, &Loop::source_stride, &Loop::length, request.source)) {
      return false;
    }
  }
  return stretch(axes, &Loop::factor_stride, &Loop::size, request.factors, 1) &&
         (request.plan->is_sided ||
          stretch(axes, &Loop::constant_stride, &Loop::size, request.constant));
}

// The twin of Plan.window. False also for an empty window.
bool narrow(Nest& nest, Argument window) {
  if (window.count() != Size(nest.loops.size())) return false;
  for (size_t i = 0; i < nest.loops.size(); ++i) {
    Loop& axis = nest.loops[i];
    const Size start = window[i][0].integer(), end = window[i][1].integer();
    Size step = window[i][2].integer();
    if (start < 0 || end <= start || step < 1 || axis.step != 1) return false;
    const Size size = (end - start - 1) / step + 1;
    if (start + (size - 1) * step >= axis.size) return false;
    if (size == 1) step = 1;
    nest.offsets.out += start * axis.out_stride;
    nest.offsets.constant += start * axis.constant_stride;
    axis.out_stride *= step, axis.constant_stride *= step;
    axis.size = size, axis.start += start, axis.step = step;
  }
  return true;
}

// Elements that are cut away need not fit. Before `out` is written, only the general route's check
// skips them.
bool crops(const Axes& axes) {
  return std::any_of(axes.begin(), axes.end(), [](const Loop& axis) {
    return axis.start > 0 || axis.size < axis.length - axis.start;
  });
}

// Raises if the program would leave an array, so that a mistake in a plan cannot corrupt memory.
void check_reach(const Program& program, const Request& request, Extent out) {
  const auto has = [](const Memory& array, Extent needed) {
    return array && (needed.low == needed.high || array.extent().contains(needed));
  };
  const bool computes = program.conversion && program.conversion->computes;
  if (!out.contains(program.out_extent) ||
      !(request.batch || has(request.source, program.source_extent)) ||
      (program.constant_size && !has(request.constant, program.constant_extent)) ||
      (computes && !has(request.factors, program.factor_extent))) {
    throw nb::value_error("tilefill made a plan that reaches outside an array");
  }
  program.check_tables(request.counts ? &request.counts->counts : nullptr,
                       request.batch ? &request.batch->items : nullptr);
}

}  // namespace

Nest nest_of(Axes axes, Size itemsize, Size per_axis, Size per_side) {
  const Size rank = axes.size();
  // Offsets start from the table's lowest address, so that none is negative.
  const Size lowest = std::min<Size>(0, (rank - 1) * per_axis) + std::min<Size>(0, per_side);
  for (Size i = 0; i < rank; ++i) {
    Loop& axis = axes[i];
    axis.before = i * per_axis - lowest, axis.after = axis.before + per_side;
    if (!axes[0].picks_items() || axis.map == Map::Identity) continue;
    axis.source_stride = 0;  // the batch's table has each item's own
    axis.item_axis = axes[0].map == Map::Packed ? i : i - 1;
  }
  return {std::move(axes), itemsize, itemsize, {0, 0, lowest}};
}

TILEFILL_FLATTEN bool Prepared::prepare(Request& request) {
  if (!request.plan || !have_bytes(request)) return false;
  Plan& plan = *request.plan;
  const Memory& out = request.out;
  const Size itemsize = request.result.itemsize();
  const Size bytes = measure(plan, itemsize, shape_);
  if (bytes < 0 || (out && out.shape != shape_) || !stretch_operands(request)) return false;

  if (out) stretch(plan.axes, &Loop::out_stride, &Loop::size, out, plan.joined ? 1 : 0);
  if (bytes && !out) lay_out_in_c_order(plan.axes, plan.axes.size(), itemsize);
  if (bytes && out && plan.joined) lay_out_in_c_order(plan.axes, 1 + plan.joined, out.strides[0]);
  const std::optional<Conversion>& conversion = request.conversion;
  if (!request.is_checked) {
    if (!is_built_in(plan.kernel, request.backend) || (out && bytes && !is_safe_to_write(request)))
      return false;
    if (out && conversion && conversion->may_not_fit() && !request.batch && crops(plan.axes))
      return false;
  }
  Axes sides;  // the two axes of a sided constant's table
  if (plan.is_sided) {
    sides = {straight(plan.axes.size(), 0, 0), straight(2, 0, 0)};
    if (request.constant.shape.count() > 2 ||
        !stretch(sides, &Loop::constant_stride, &Loop::size, request.constant)) {
      return false;
    }
  }
  is_zero_ = plan.is_zero && !out;
  if (!bytes || is_zero_) return !request.window.is_given();

  Nest nest = nest_of(std::move(plan.axes), itemsize, plan.is_sided ? sides[0].constant_stride : 0,
                      plan.is_sided ? sides[1].constant_stride : 0);
  if (request.window.is_given() && (!out || plan.joined || !narrow(nest, request.window)))
    return false;
  nest.vector_bytes = shared()->tuning.kernels.load()->vector_bytes;
  const Keep keep{plan.is_sided, conversion.has_value()};
  // Making a program costs little, unless it has tables.
  const bool is_worth_keeping = request.recurs || bytes >= Program::kLeastForTables;
  if (is_worth_keeping && !conversion && !request.batch) {
    recent_ = recent_program(nest, keep);
  } else {
    lower(nest, keep);
    own_.emplace(std::move(nest), conversion);
  }
  check_reach(*program(), request, out ? out.extent() : Extent{0, bytes});
  return true;
}

}  // namespace tilefill
