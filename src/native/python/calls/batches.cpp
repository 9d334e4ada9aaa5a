// The functions that write many items.
#include "python/calls/call.h"
#include "python/shared.h"

namespace tilefill {
namespace {

Batch rows_of_ragged(Opener& opener, nb::handle ragged) {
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

bool are_lists(Argument items) {
  return items.is_row() && items.count() && Argument(entry_of(items, 0)).is_row();
}

Batch read_items(Call& call, Argument items, nb::handle kernel) {
  // `write` asks the registry too, but by then many items would have been read in vain.
  constexpr Size kMany = 16;
  if (!items.object || (items.count() >= kMany && !is_built_in(kernel, call.backend))) return {};
  if (is_plain_row(items.object)) {
    const nb::tuple each = as_tuple(items);
    return are_lists(each) ? Batch::of_lists(each) : Batch::of_arrays(each, call.opener);
  }
  if (nb::handle(items).type().is(shared()->hooks.ragged_type))
    return rows_of_ragged(call.opener, items);
  Memory stacked;
  if (!call.opener.open(items, stacked) || stacked.shape.count() < 2) return {};
  return Batch::of_rows(stacked);
}

// Scalars, and items that are all empty, have rules of their own.
bool is_usual(const Batch& batch) {
  return batch && batch.items.count && batch.items.rank && !batch.longest.has(0);
}

bool has_empty_item(const Batch& batch) {
  for (Size item = 0; item < batch.items.count; ++item)
    if (Sizes::of(batch.items.lengths(item), batch.items.rank).has(0)) return true;
  return false;
}

// Lists have no dtype of their own, and take that of `out`.
Asked asked_for(const Call& call, Argument items, Given& given) {
  Asked asked = Asked::from(given);
  const Elements& in_out = call.out.elements;
  if (in_out && !in_out.meaning && !asked.dtype.is_given() && are_lists(items))
    asked.dtype = in_out.dtype;
  return asked;
}

// Whether every value that passes the casting rule comes out as it was, but for rounding.
bool keeps_values(const std::optional<Conversion>& conversion) {
  return !conversion || (conversion->result != Type::Bool &&
                         (conversion->source >= Type::F16) == (conversion->result >= Type::F16));
}

// A mask is itself a padded batch, whose items are all ones.
nb::object mask_of(const Batch& batch, const Sizes& slot, AxisSet shown, const Elements& elements) {
  Call call;
  call.result = elements;
  if (!elements || !call.set_number(call.source, nb::int_(1))) return {};
  Sizes axes(count_ones(shown), 0), own_slot = axes;
  for (Size axis = 0, i = 0; axis < slot.count(); ++axis)
    if (shown >> axis & 1) axes[i] = axis, own_slot[i++] = slot[axis];
  const Batch marks = batch.marks(call.source, axes);
  return call.set_number(call.constant, {}) ? call.write(marks, rules::pad_batch(marks, own_slot))
                                            : nb::object();
}

// The samples' own masks, if each is a row as long as its item. `batch` is not placed yet.
nb::object padded_masks(Argument given, const Batch& batch, const Placement& placement,
                        const Elements& elements) {
  Call call;
  Batch masks = read_items(call, given, TILEFILL_NAME("PadBatch"));
  if (!is_usual(masks) || masks.items.count != batch.items.count || masks.items.rank != 1 ||
      batch.items.rank != 1 || !elements || !call.convert_to(elements, masks.elements) ||
      !keeps_values(call.conversion) || !call.set_padding({})) {
    return {};
  }
  for (Size i = 0; i < batch.items.count; ++i)
    if (*masks.items.lengths(i) != *batch.items.lengths(i)) return {};
  placement.apply(masks);
  return call.write(masks, rules::pad_batch(masks, placement.slot));
}

// How a field of Collate differs from a call of pad_batch.
struct Field {
  bool is_of_collate = false;
  bool shares_dtype = false;  // its dtype is meant for every field, so it must not change values
  Argument own_masks;         // those of the samples, if they have any
};

nb::object pad_batch(Call& call, Argument items, Given given, const Field& field) {
  const auto [value, return_mask, mask_dtype, at, order, out] = given.take<6>();
  const auto [shape, axis, multiple_of, side, truncate, given_mode, like] = given.take<7>();
  const std::optional<Map> mode = rules::pad_map(given_mode);
  const bool extends = mode != Map::Constant;
  if (!mode || (extends && value.object && value.integer() != 0)) return {};
  const bool has_mask = return_mask.object == Py_True;
  const bool is_number =
      !value.object || value.is_python_number() || PyArray_IsScalar(value.object, Number);
  if (!is_number || !(has_mask || !return_mask.object || return_mask.object == Py_False) ||
      at.is_given() || !order.is_missing_or("C") || !call.open_out(out)) {
    return {};
  }
  Batch batch =
      read_items(call, items, extends ? TILEFILL_NAME("ExtendBatch") : TILEFILL_NAME("PadBatch"));
  Placement placement;
  if (!is_usual(batch) || (extends && has_empty_item(batch)) ||
      !placement.read({shape, axis, multiple_of, side, truncate}, batch.longest, true))
    return {};
  const Sizes& slot = placement.slot;
  const AxisSet named = placement.named, shown = named ? named : 1;
  AxisSet padded = 0;
  for (Size i = 0; i < slot.count(); ++i)
    padded |= AxisSet(slot[i] != batch.longest[i] || batch.is_uneven(i)) << i;
  if ((named || has_mask) && (padded & ~shown)) return {};

  const Asked asked = asked_for(call, items, given);
  if (!call.convert(batch.elements, asked, batch.longest, padded | named) || !call.follow(like) ||
      (field.shares_dtype && !keeps_values(call.conversion)) || !call.set_padding(value)) {
    return {};
  }

  // The mask comes first, so that `out` is not written if it fails.
  nb::object mask;
  Elements in_mask;
  if (has_mask) {
    const Elements& home = call.out ? call.out.elements : call.result;
    const bool follows_integers = field.is_of_collate && !mask_dtype.object && !home.meaning &&
                                  PyDataType_ISINTEGER(home.descr());
    const Argument dtype = mask_dtype.is_given() ? mask_dtype : dtype_numbered(NPY_BOOL);
    in_mask = follows_integers ? home : call.opener.with_dtype(home, dtype);
    if (like.is_given()) in_mask = call.opener.in_library_of(in_mask, like);
    // The general route names the mask's key in an error.
    const auto own = [&] { return padded_masks(field.own_masks, batch, placement, in_mask); };
    if (field.own_masks.is_given() && !(mask = attempt(own))) return {};
  }
  placement.apply(batch);
  if (has_mask && !mask && !(mask = mask_of(batch, slot, shown, in_mask))) return {};
  nb::object result = call.write(batch, rules::pad_batch(batch, slot, *mode));
  return result && mask ? nb::make_tuple(result, mask) : result;
}

nb::object pad_items(Call& call, Given given) {
  const auto [items] = given.take<1>();
  return pad_batch(call, items, given, {});
}

// For Collate: the batch of one column, or the pair of that and its mask.
nb::object pad_field(Call& call, Given given) {
  const auto [column, own_masks, shares_dtype] = given.take<3>();
  return pad_batch(call, column, given, {true, shares_dtype.object == Py_True, own_masks});
}

nb::object ragged_of(Call& call, const Batch& packed, Size joined, const nb::object& offsets) {
  if (!call.set_number(call.constant, {})) return {};
  const nb::object values = call.write(packed, rules::pack(packed, joined));
  return values ? tilefill::call(shared()->hooks.make_ragged, nb::none(),
                                 nb::make_tuple(values, offsets))
                : values;
}

// The `named` axes and then the others. Empty if one is wrong, or the items differ on another.
Sizes packing_order(const Batch& batch, const Sizes& named) {
  const Size rank = batch.items.rank;
  Sizes order(rank, 0);
  AxisSet seen = 0;
  Size count = 0;
  for (Size given : named) {
    const Size axis = rules::axis_among(given, rank);
    if (axis < 0 || seen >> axis & 1) return {};
    seen |= AxisSet(1) << axis, order[count++] = axis;
  }
  for (Size axis = 0; axis < rank; ++axis) {
    if (seen >> axis & 1) continue;
    if (batch.is_uneven(axis)) return {};
    order[count++] = axis;
  }
  return order;
}

nb::object offsets_of(const Batch& batch, const Sizes& order, Size named) {
  const Size count = batch.items.count;
  const nb::object offsets = new_array(Sizes(1, count + 1), dtype_numbered(NPY_INT64));
  auto* ends = static_cast<Size*>(PyArray_DATA(as_array(offsets)));
  ends[0] = 0;
  for (Size item = 0; item < count; ++item) {
    Size length = 1;
    for (Size i = 0; i < named; ++i) length *= batch.items.lengths(item)[order[i]];
    if (sum_overflows(ends[item], length, ends[item + 1])) return {};
  }
  return offsets;
}

// The twin of `packed` in tilefill/_batch/packing.py.
nb::object pack(Call& call, Given given) {
  const auto [items, axis, like, out] = given.take<4>();
  if (!call.open_out(out)) return {};
  Batch batch = read_items(call, items, TILEFILL_NAME("Pack"));
  const Sizes named = axis.object ? axis.integers() : Sizes(1, 0);
  const Sizes order = is_usual(batch) && named.count() ? packing_order(batch, named) : Sizes();
  const nb::object offsets = order.count() ? offsets_of(batch, order, named.count()) : nb::object();
  if (!offsets) return {};
  Size joined = 0;
  while (joined + 1 < named.count() && !batch.is_uneven(order[named.count() - 1 - joined]))
    ++joined;
  // A factor broadcasts against an item as it was given, so it may vary only on axes that stay put.
  const bool is_in_order = std::is_sorted(order.begin(), order.end());
  const AxisSet changed = is_in_order ? (AxisSet(2) << joined) - 1 : ~AxisSet(0);
  if (!is_in_order || named.count() > 1) batch = batch.flattened(order, named.count() - joined);
  batch.pack();
  const Asked asked = asked_for(call, items, given);
  if (!call.convert(batch.elements, asked, batch.longest, changed) || !call.follow(like)) return {};
  return ragged_of(call, batch, joined, offsets);
}

nb::object unpad(Call& call, Given given) {
  const auto [batch, given_mask] = given.take<2>();
  Memory padded;
  if (!call.opener.open(batch, padded)) return {};
  const nb::object mask = call.opener.values(given_mask);
  nb::object offsets;
  const Batch runs = mask ? Batch::of_runs(padded, mask, offsets) : Batch();
  call.result = padded.elements;
  return runs ? ragged_of(call, runs, 0, offsets) : nb::object();
}

}  // namespace

// Those of `pad_batch`, after its items.
#define TILEFILL_PADDING                                                                      \
  "value", "return_mask", "mask_dtype", "at", "order", "out", "shape", "axis", "multiple_of", \
      "side", "truncate", "mode", "like", TILEFILL_ASKED

Readers batch_readers() {
  return {
      {"pad_batch", 2, {"items", TILEFILL_PADDING}, pad_items},
      {"Collate.field", 3, {"column", "own_masks", "shares_dtype", TILEFILL_PADDING}, pad_field},
      {"pack", 1, {"items", "axis", "like", "out", TILEFILL_ASKED}, pack},
      {"unpad", 2, {"batch", "mask"}, unpad}};
}

}  // namespace tilefill
