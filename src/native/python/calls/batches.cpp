// The functions that write many items.
#include "python/calls/call.h"
#include "python/shared.h"

namespace tilefill {
namespace {

using Given = Reader::Given;

struct ReadItems {
  std::optional<Batch> batch;
  bool are_lists = false;  // which have no dtype of their own
};

std::optional<Batch> rows_of_ragged(Opener& opener, nb::handle ragged) {
  enum { kValues, kStarts, kEnds };
  const nb::object fields = attribute(ragged, TILEFILL_NAME("_rows"));
  const Argument rows(fields);
  const nb::object whole = attribute(rows[kValues], TILEFILL_NAME("whole"));
  if (nb::isinstance<Batch>(whole))
    return nb::cast<const Batch&>(whole).slices(rows[kStarts], rows[kEnds]);
  Memory values;
  if (!opener.open(whole, values) || values.shape.count() == 0) return {};
  return Batch::of_one(values).slices(rows[kStarts], rows[kEnds]);
}

ReadItems read_any_items(Opener& opener, Argument items) {
  if (!items.object) return {};
  if (is_row(items.object)) {
    const auto each = nb::steal<nb::tuple>(checked(PySequence_Tuple(items.object)).release());
    if (each.size() == 0 || !is_row(PyTuple_GET_ITEM(each.ptr(), 0)))
      return {Batch::of_arrays(each, opener)};
    const nb::object lists = read_lists(each, nb::none());
    if (lists.is_none()) return {};
    return {Batch::of_blocks(Argument(lists)[0], Argument(lists)[1]), true};
  }
  const nb::handle ragged_type = shared()->hooks.ragged_type;
  if (nb::handle(items).type().is(ragged_type)) return {rows_of_ragged(opener, items)};
  Memory stacked;
  if (!opener.open(items, stacked) || stacked.shape.count() < 2) return {};
  return {Batch::of_rows(stacked)};
}

// Scalars, and items that are all empty, have rules of their own.
ReadItems read_items(Call& call, Argument items, nb::handle kernel) {
  if (!is_built_in(kernel, call.backend)) return {};  // before long lists are read in vain
  ReadItems read = read_any_items(call.opener, items);
  const std::optional<Batch>& batch = read.batch;
  if (batch && (!batch->items.count || !batch->items.rank || batch->longest.has(0))) return {};
  return read;
}

bool is_number(Argument value) {
  return !value.object || value.is_python_number() || PyArray_IsScalar(value.object, Number);
}

// The mask is itself a padded batch, whose items are all ones.
nb::object mask_of(const Batch& batch, const Sizes& slot, AxisSet shown, const Elements& elements) {
  const nb::object one = elements ? elements.scalar(nb::int_(1)) : nb::object();
  if (!one) return {};
  Sizes axes(__builtin_popcountll(shown), 0), own_slot = axes;
  for (Size axis = 0, i = 0; axis < slot.count(); ++axis)
    if (shown >> axis & 1) axes[i] = axis, own_slot[i++] = slot[axis];
  const Batch marks = batch.marks(one, axes);
  Call call;
  call.batch = &marks;
  call.result = elements;
  call.set_constant(elements.zero());
  return call.write(rules::pad_batch(marks, own_slot));
}

// Whether a dtype that Collate has for all of its fields leaves this one's values as they are.
bool keeps_values(const Conversion& conversion) {
  const bool from_float = conversion.source >= Type::F16, to_float = conversion.result >= Type::F16;
  return from_float == to_float && conversion.result != Type::Bool;
}

#define TILEFILL_PAD_BATCH                                                                   \
  "items", "value", "dtype", "scale", "mean", "std", "axis", "shape", "multiple_of", "side", \
      "truncate", "at", "order", "return_mask", "mask_dtype", "out"
enum {
  kItems,
  kValue,
  kDtype,
  kAxis = kDtype + 4,
  kAt = kAxis + 5,
  kOrder,
  kReturnMask,
  kMaskDtype,
  kOut
};

// For Collate, a mask follows a batch of integers, and a dtype may be shared with other fields.
nb::object pad_batch(Call& call, Given given, bool is_field, bool shares_dtype) {
  const Argument value = given[kValue], return_mask = given[kReturnMask];
  const bool has_mask = return_mask.object == Py_True;
  if (!is_number(value) || given[kAt].is_given() ||
      (given[kOrder].object && !given[kOrder].is("C")) ||
      !(has_mask || !return_mask.object || return_mask.object == Py_False) ||
      !call.open_out(given[kOut])) {
    return {};
  }
  auto [batch, are_lists] = read_items(call, given[kItems], TILEFILL_NAME("PadBatch"));
  Placement placement;
  const Given place = given + kAxis;
  if (!batch ||
      !placement.read({place[0], place[1], place[2], place[3], place[4]}, batch->longest, true))
    return {};
  const Sizes& slot = placement.slot;
  const AxisSet named = placement.named, shown = named ? named : 1;
  AxisSet padded = 0;
  for (Size axis = 0; axis < slot.count(); ++axis)
    padded |= AxisSet(slot[axis] != batch->longest[axis] || batch->is_uneven(axis)) << axis;
  if ((named || has_mask) && (padded & ~shown)) return {};

  Asked asked{given[kDtype], given[kDtype + 1], given[kDtype + 2], given[kDtype + 3]};
  if (are_lists && call.out && !call.out.elements.meaning && !asked.dtype.is_given())
    asked.dtype = call.out.elements.dtype;
  if (!call.convert(batch->elements, asked, batch->longest, padded | named) ||
      (shares_dtype && call.conversion && !keeps_values(*call.conversion)) ||
      !call.set_constant(value.object ? call.result.scalar(value)
                                      : call.result.scalar(nb::int_(0)))) {
    return {};
  }
  if (placement.moves) batch->align(slot, placement.padding, placement.cuts);
  if (placement.is_cut) batch->cut(slot);  // what is cut away need not fit the dtype

  nb::object mask;
  if (has_mask) {  // it comes first, so that `out` is not written if it fails
    const Elements& home = call.out ? call.out.elements : call.result;
    const Argument dtype = given[kMaskDtype];
    const bool follows =
        is_field && !dtype.object && !home.meaning && PyDataType_ISINTEGER(as_dtype(home.dtype));
    const nb::object bools = dtype_numbered(NPY_BOOL);
    mask = mask_of(
        *batch, slot, shown,
        follows ? home : call.opener.with_dtype(home, dtype.is_given() ? dtype : Argument(bools)));
    if (!mask) return {};
  }
  call.batch = &*batch;
  nb::object result = call.write(rules::pad_batch(*batch, slot));
  return result && mask ? nb::make_tuple(result, mask) : result;
}

// Returns the values and the offsets of a Ragged.
nb::object packed(Call& call, Batch& batch, Argument dtype, const nb::object& offsets) {
  if (!call.convert(batch.elements, {dtype, {}, {}, {}}, batch.longest, 0) ||
      !call.set_constant(call.result.zero()))
    return {};
  call.batch = &batch;
  const nb::object values = call.write(rules::pack(batch));
  return values ? nb::make_tuple(values, offsets) : nb::object();
}

nb::object pack(Call& call, Given given) {
  std::optional<Batch> batch = read_items(call, given[0], TILEFILL_NAME("Pack")).batch;
  if (!batch) return {};
  for (Size axis = 1; axis < batch->items.rank; ++axis)
    if (batch->is_uneven(axis)) return {};
  batch->pack();
  const Size count = batch->items.count;
  const nb::object offsets = new_array(Sizes(1, count + 1), dtype_numbered(NPY_INT64));
  auto* ends = static_cast<Size*>(PyArray_DATA(as_array(offsets)));
  for (Size i = 0; i <= count; ++i) ends[i] = i ? batch->items.packed_end(i - 1) : 0;
  return packed(call, *batch, given[1], offsets);
}

nb::object unpad(Call& call, Given given) {
  Memory padded;
  if (!call.opener.open(given[0], padded) || padded.shape.count() < 2 || padded.shape.has(0))
    return {};
  const nb::object mask = call.opener.values(given[1]);
  if (!mask || Memory(mask).shape != Sizes::of(padded.shape.begin(), 2)) return {};
  const std::optional<Runs> runs = Runs::of(mask);
  if (!runs) return {};
  Batch rows = Batch::of_rows(padded);
  rows.pack();
  Batch kept = rows.slices(runs->starts.data(), runs->ends.data(), runs->starts.size());
  kept.pack();
  return packed(call, kept, {}, runs->offsets);
}

}  // namespace

// clang-format off
Readers batch_readers() {
  return {
      {"pad_batch", 2, {TILEFILL_PAD_BATCH}, [](Call& call, Given g) { return pad_batch(call, g, false, false); }},
      {"Collate.field", 1, {TILEFILL_PAD_BATCH}, [](Call& call, Given g) { return pad_batch(call, g, true, false); }},
      {"Collate.field with a shared dtype", 1, {TILEFILL_PAD_BATCH}, [](Call& call, Given g) { return pad_batch(call, g, true, true); }},
      {"pack.parts", 2, {"items", "dtype"}, pack},
      {"unpad.parts", 2, {"batch", "mask"}, unpad},
  };
}
// clang-format on

}  // namespace tilefill
