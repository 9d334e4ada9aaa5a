// Requests from the general route, whose operands are views that Python has made and checked.
#include "core/lowering.h"
#include "python/request.h"

namespace tilefill {
namespace {

// From a Conversion of tilefill/_values/conversion.py. False for a pair that is left to NumPy.
bool read_conversion(Request& request, nb::handle given) {
  const nb::object types = attribute(given, TILEFILL_NAME("native_types"));
  const nb::object factors = attribute(given, TILEFILL_NAME("factors"));
  if (types.is_none() || !(factors.is_none() || PyArray_Check(factors.ptr()))) return false;
  request.factors.read_view(factors);
  const nb::object steps = attribute(given, TILEFILL_NAME("steps"));
  request.conversion =
      Conversion{type_named(Argument(types)[0]).value(), type_named(Argument(types)[1]).value(),
                 !factors.is_none(), attribute(steps, TILEFILL_NAME("divides")).is(Py_True),
                 request.factors.shape.count() ? request.factors.strides[0] : 0};
  return true;
}

// The caller keeps them alive.
bool read_operands(Request& request, nb::handle out, nb::handle source, nb::handle constant,
                   nb::handle counts, nb::handle conversion) {
  if (!out.is_none() && !PyArray_ISWRITEABLE(as_array(out)))
    throw nb::value_error("out is read-only; pass a writable array");
  request.out.read_view(out);
  if (PyArray_Check(source.ptr())) {
    request.source.read_view(source);
  } else {
    request.batch = &nb::cast<const Batch&>(source);
  }
  request.constant.read_view(constant);
  if (!counts.is_none()) request.counts = &nb::cast<const OwnedCounts&>(counts);
  return conversion.is_none() || read_conversion(request, conversion);
}

// The result, or None if the job needs more than the native core.
nb::object write_job(nb::handle job, nb::handle out) {
  const auto field = [job](nb::handle name) { return attribute(job, name); };
  Request request;
  if (!read_operands(request, out, field(TILEFILL_NAME("source")), field(TILEFILL_NAME("constant")),
                     field(TILEFILL_NAME("counts")), field(TILEFILL_NAME("conversion")))) {
    return nb::none();
  }
  const nb::object adapter = field(TILEFILL_NAME("result"));
  request.result = Elements::of_adapter(adapter);
  request.backend = field(TILEFILL_NAME("backend"));
  request.plan = rules::follow(field(TILEFILL_NAME("recipe")), request.source.shape, request.batch);
  const nb::object result = write(request);
  return result ? result : nb::none();
}

// With its plan bound, this is a Launch of the cpu back end.
void launch(nb::handle plan, nb::handle out, nb::handle source, nb::handle constant,
            nb::handle counts, nb::handle conversion) {
  Request request;
  request.plan = rules::given(plan);
  request.is_checked = true;
  request.result.dtype = dtype_of_array(out);
  if (!read_operands(request, out, source, constant, counts, conversion) || !write(request))
    throw nb::value_error("the plan does not suit the shapes or the elements of these arrays");
}

// For the device back ends: lowers a Plan with its Strides, and returns the fields of Loops. Both
// of those classes are in tilefill/_plan/lowering.py.
nb::tuple lower_plan(nb::handle given, const nb::tuple& strides) {
  enum { kItemsize, kOut, kSource, kConstant, kSides, kFactors };
  const Argument steps(strides);
  const bool converts = steps[kFactors].is_given();
  Plan plan = rules::given(given);
  for (size_t i = 0; i < plan.axes.size(); ++i) {
    Loop& axis = plan.axes[i];
    axis.out_stride = steps[kOut][i].integer();
    axis.source_stride = steps[kSource][i].integer();
    axis.constant_stride = steps[kConstant][i].integer();
    axis.factor_stride = converts ? steps[kFactors][i].integer() : 0;
  }
  Nest nest = nest_of(std::move(plan.axes), steps[kItemsize].integer(), steps[kSides][0].integer(),
                      steps[kSides][1].integer());
  lower(nest, {plan.is_sided, converts});
  nb::list loops;
  for (const Loop& l : nest.loops) {
    loops.append(nb::make_tuple(Size(l.map), l.size, l.length, l.start, l.step, l.copies,
                                l.out_stride, l.source_stride, l.constant_stride, l.before, l.after,
                                l.factor_stride, l.item_axis));
  }
  const Offsets& at = nest.offsets;
  return nb::make_tuple(loops, nest.itemsize, nest.constant_size, at.out, at.source, at.constant,
                        at.factors);
}

}  // namespace

void bind_jobs(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("write", write_job, nb::arg(), any);
  module.def("launch", launch, nb::arg(), nb::arg(), nb::arg(), any, any, any);
  module.def("lower", lower_plan);
}

}  // namespace tilefill
