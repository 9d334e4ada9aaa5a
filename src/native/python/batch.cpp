// Placing, cutting and packing a batch's items. Only the table changes, never an element.
#include "python/batch.h"

namespace tilefill {
namespace {

constexpr Size kFurthest = Size(1) << 62;   // for a start, so that adding an index cannot overflow
constexpr Size kMostParts = Size(1) << 40;  // of one item, so that a table's size cannot either

const Size* data_of(nb::handle array) { return static_cast<Size*>(PyArray_DATA(as_array(array))); }

// `given` as int64, if it has a number for each axis of each item.
nb::object one_for_each(nb::handle given, const Items& items) {
  nb::object array = converted(given, NPY_INT64);
  if (PyArray_SIZE(as_array(array)) != items.count * items.rank)
    throw nb::value_error("expected a number for each axis of each item");
  return array;
}

void check_rank(const Items& items, const Sizes& sizes) {
  if (sizes.count() != items.rank) throw nb::value_error("expected a size for each axis");
}

}  // namespace

void Batch::survey() {
  if (items.count == 0) return;
  const Size rank = items.rank, width = items.width();
  const Size *const first = row(0), *const end = first + items.count * width;
  const auto is_empty = [rank](const Size* own) {
    return std::any_of(own + 1, own + 1 + rank, [](Size length) { return length == 0; });
  };
  const Size* model = first;  // the row of the first item that has elements
  while (model != end && is_empty(model)) model += width;
  if (model != end) strides.assign(model + 1 + rank, rank);
  ragged_axes = 0;
  for (Size axis = rank; axis-- > 0;) {
    Size most = 0;
    for (const Size* own = first; own != end; own += width) {
      const Size length = own[1 + axis], stride = own[1 + rank + axis],
                 start = own[1 + 2 * rank + axis];
      most = std::max(most, length);
      if (!ragged_axes && (length != first[1 + axis] || length == 0 || start ||
                           (length > 1 && stride != strides[axis] && !is_empty(own)))) {
        ragged_axes = axis + 1;
      }
    }
    longest[axis] = most;
  }
}

Batch Batch::slices(nb::handle given_starts, nb::handle given_ends) const {
  // The bounds may be a caller's, which another thread can change. So copies are checked and used.
  const nb::object copies[] = {converted(given_starts, NPY_INT64, NPY_ARRAY_ENSURECOPY),
                               converted(given_ends, NPY_INT64, NPY_ARRAY_ENSURECOPY)};
  const Size *starts = data_of(copies[0]), *ends = data_of(copies[1]);
  const Size count = PyArray_SIZE(as_array(copies[0]));
  if ((count && !items.count) || items.rank == 0 || PyArray_SIZE(as_array(copies[1])) != count)
    throw nb::value_error("expected items with axes, and an end for each start");
  std::vector<Size> chunks(count);
  items.find_packed(starts, chunks.data(), count);
  Batch rows(*this, count, items.rank);
  rows.longest = longest, rows.longest[0] = 0;
  for (Size i = 0; i < count; ++i) {
    const Size start = starts[i], end = ends[i], chunk = chunks[i];
    if (start < -items.starts(chunk)[0] || end < start || end > items.packed_end(chunk)) {
      PyErr_Format(PyExc_ValueError,
                   "row %lld now goes from %lld to %lld, which is not within the values; "
                   "make a new Ragged after changing its offsets or values",
                   (long long)i, (long long)start, (long long)end);
      throw nb::python_error();
    }
    Size address = items.address(chunk);
    if (address && end > start)
      address += (start + items.starts(chunk)[0]) * items.strides(chunk)[0];
    rows.set(i, address, items.lengths(chunk), items.strides(chunk));
    rows.row(i)[1] = end - start;
    if (on_host) prefetch_line(reinterpret_cast<const void*>(address));
  }
  rows.survey();
  return rows;
}

Batch Batch::marks(const Memory& element, const Sizes& axes) const {
  if (element.shape.product() != 1) throw nb::value_error("expected one element");
  Batch result(element.elements, items.count, axes.count(), element.array);
  for (Size item = 0; item < items.count; ++item) result.row(item)[0] = element.address;
  for (Size i = 0; i < axes.count(); ++i) {
    if (axes[i] < 0 || axes[i] >= items.rank) throw nb::value_error("no such axis");
    for (Size item = 0; item < items.count; ++item) {
      result.row(item)[1 + i] = items.lengths(item)[axes[i]];
      result.items.starts(item)[i] = items.starts(item)[axes[i]];
    }
  }
  result.survey();
  return result;
}

Batch Batch::part(Size first, Size count) const {
  first = std::clamp<Size>(first, 0, items.count);
  Batch some(*this, std::clamp<Size>(count, 0, items.count - first), items.rank);
  std::copy_n(items.table.begin() + first * items.width(), some.items.table.size(), some.row(0));
  some.survey();
  return some;
}

Batch Batch::emptied(Size rank) const {
  Batch empty(*this, items.count, std::clamp<Size>(rank, 0, NPY_MAXDIMS));
  empty.survey();
  return empty;
}

Batch Batch::flattened(const Sizes& order, Size count) const {
  check_rank(items, order);
  const auto is_axis = [&](Size axis) { return axis >= 0 && axis < items.rank; };
  if (!is_axis(count - 1) || !std::all_of(order.begin(), order.end(), is_axis))
    throw nb::value_error("no such axis");
  Batch rows(*this, 0, items.rank - count + 1);
  rows.owns_each_ = owns_each_;
  for (Size axis = count; axis < items.rank; ++axis)
    rows.longest[1 + axis - count] = longest[order[axis]];
  Sizes lengths = order, steps = order;
  for (Size item = 0; item < items.count; ++item) {
    for (Size axis = 0; axis < items.rank; ++axis) {
      lengths[axis] = items.lengths(item)[order[axis]];
      steps[axis] = items.strides(item)[order[axis]];
    }
    // The last of the axes takes in those before it, as long as they continue it.
    Size outer = count - 1, &length = lengths[outer], &step = steps[outer];
    for (; outer && (length == 1 || lengths[outer - 1] == 1 || steps[outer - 1] == length * step);
         --outer) {
      if (length == 1) step = steps[outer - 1];
      length *= lengths[outer - 1];
    }
    const Size parts = length ? Sizes::of(lengths.begin(), outer).product() : 0;
    if (parts > kMostParts) throw std::bad_alloc();
    rows.items.table.resize((rows.items.count + parts) * rows.items.width());
    rows.origins_.resize(rows.items.count + parts, item);
    for (Size part = 0; part < parts; ++part) {
      Size address = items.address(item);
      for (Size axis = outer, rest = part; address && axis-- > 0; rest /= lengths[axis])
        address += rest % lengths[axis] * steps[axis];
      rows.set(rows.items.count++, address, &length, &step);
    }
  }
  rows.survey();
  return rows;
}

void Batch::align(const Sizes& slot, const Alignment& alignment) {
  check_rank(items, slot);
  longest = Sizes(items.rank, 0);  // with no items, only the slot has a shape now
  for (Size axis = 0; axis < items.rank; ++axis) {
    for (Size item = 0; item < items.count; ++item) {
      const Size excess = items.lengths(item)[axis] - std::clamp<Size>(slot[axis], 0, kFurthest);
      items.starts(item)[axis] = alignment.start(axis, excess);
    }
  }
  survey();
}

void Batch::place(nb::handle starts) {
  longest = Sizes(items.rank, 0);  // as in `align`
  const nb::object array = one_for_each(starts, items);
  const Size* start = data_of(array);
  for (Size item = 0; item < items.count; ++item) {
    for (Size axis = 0; axis < items.rank; ++axis)
      items.starts(item)[axis] = std::clamp(*start++, -kFurthest, kFurthest);
  }
  survey();
}

void Batch::shorten(nb::handle lengths) {
  const nb::object array = one_for_each(lengths, items);
  const Size* length = data_of(array);
  for (Size item = 0; item < items.count; ++item) {
    for (Size axis = 0; axis < items.rank; ++axis)
      row(item)[1 + axis] = std::clamp<Size>(*length++, 0, items.lengths(item)[axis]);
  }
  survey();
}

void Batch::cut(const Sizes& slot, bool extends) {
  check_rank(items, slot);
  for (Size axis = 0; axis < items.rank; ++axis) {
    const Size size = std::clamp<Size>(slot[axis], 0, kFurthest);
    for (Size item = 0; item < items.count; ++item) {
      Size &address = row(item)[0], &length = row(item)[1 + axis];
      Size& start = items.starts(item)[axis];
      if (extends && (start < 0 || length - start < size)) continue;
      const Size first = std::clamp<Size>(-start, 0, size);
      length = std::clamp(length - start, first, size) - first;
      if (length && address) address += (first + start) * items.strides(item)[axis];
      start = -first;
    }
  }
  survey();
}

void Batch::pack() {
  if (items.rank == 0) throw nb::value_error("no such axis");
  for (Size item = 0, end = 0; item < items.count; ++item) {
    items.starts(item)[0] = -end;
    if (items.lengths(item)[0] > kFurthest - end)
      throw std::overflow_error("the items are too long together; pack fewer at a time");
    end += items.lengths(item)[0];
  }
  if (items.count > 1) ragged_axes = std::max<Size>(ragged_axes, 1);
}

bool Batch::is_uneven(Size axis) const {
  if (axis < 0 || axis >= items.rank) throw nb::value_error("no such axis");
  for (Size item = 0; axis < ragged_axes && item < items.count; ++item) {
    if (items.lengths(item)[axis] != items.lengths(0)[axis] || items.starts(item)[axis])
      return true;
  }
  return false;
}

bool Batch::overlaps(const Memory& out) const {
  for (Size item = 0; item < items.count; ++item) {
    Extent own{items.address(item), items.address(item) + items.itemsize};
    for (Size axis = 0; axis < items.rank; ++axis)
      own.add_axis(items.lengths(item)[axis], items.strides(item)[axis]);
    if (own.overlaps(out.addresses)) return true;
  }
  return false;
}

nb::object Batch::item(Size index) const {
  if (index < 0 || index >= items.count) throw nb::index_error("no such item");
  if (!on_host) throw nb::type_error("the items are on a device; read them through table()");
  Memory memory;
  // Each array of strings has its own allocator, so it cannot be viewed through another's dtype.
  const bool has_own_dtype = owns_each_ && PyDataType_REFCHK(elements.descr());
  const Size origin = origins_.empty() ? index : origins_[index];
  memory.elements.dtype = has_own_dtype ? dtype_of_array(owner_[origin]) : elements.dtype;
  memory.address = items.address(index);
  memory.shape = Sizes::of(items.lengths(index), items.rank);
  memory.strides.assign(items.strides(index), items.rank);
  const nb::object view = memory.view(nb::find(*this));
  PyArray_CLEARFLAGS(as_array(view), NPY_ARRAY_WRITEABLE);
  return view;
}

}  // namespace tilefill
