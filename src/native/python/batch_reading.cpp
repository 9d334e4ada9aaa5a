// The ways to make a batch's table.
#include <cstring>
#include <string>

#include "python/batch.h"
#include "python/shared.h"
#include "python/tensors.h"

namespace tilefill {
namespace {

const Batch::Anchors kNoAnchors;

// The first index from `i` on, and below `end`, at which a mask's row no longer `is_set`.
template <class Mark>
Size end_of_run(const Byte* row, Size step, Size i, Size end, bool is_set) {
  constexpr Size kInWord = sizeof(uint64_t) / sizeof(Mark);
  constexpr uint64_t kLowBits = ~uint64_t(0) / Mark(-1),
                     kHighBits = kLowBits << (8 * sizeof(Mark) - 1);
  for (uint64_t word; step == sizeof(Mark) && i + kInWord <= end; i += kInWord) {
    std::memcpy(&word, row + i * step, sizeof word);
    const uint64_t zero_marks = (word - kLowBits) & ~word & kHighBits;
    if (is_set ? zero_marks : word) break;
  }
  for (Mark mark; i < end; ++i) {
    std::memcpy(&mark, row + i * step, sizeof mark);
    if ((mark != 0) != is_set) break;
  }
  return i;
}

}  // namespace

Batch::Batch(const Elements& own, Size count, Size rank, nb::handle owner)
    : items{count, rank, own.itemsize(), std::vector<Size>(count * (1 + 3 * rank))},
      elements(own),
      longest(rank, 0),
      strides(rank, 0),
      owner_(nb::borrow(owner)) {}

Batch::Batch(const Memory& array, Size count, Size rank)
    : Batch(array.elements, count, rank, array.array) {
  on_host = array.on_host;
  if (array.anchor) anchors_ = std::make_shared<Anchors>(1, std::pair{array.anchor, Size(-1)});
}

Batch::Batch(const Batch& other, Size count, Size rank)
    : Batch(other.elements, count, rank, other.owner_) {
  on_host = other.on_host, anchors_ = other.anchors_;
}

const Batch::Anchors& Batch::anchors() const { return anchors_ ? *anchors_ : kNoAnchors; }

void Batch::set(Size item, Size address, const Size* lengths, const Size* steps) {
  Size* const own = row(item);
  own[0] = address;
  for (Size axis = 0; axis < items.rank; ++axis)
    own[1 + axis] = lengths[axis], own[1 + items.rank + axis] = steps[axis];
}

template <class Open>
Batch Batch::of_each(const nb::tuple& arrays, Open open) {
  const Size count = arrays.size();
  // An array's shape lies apart from it. Asking for all at once lets those loads overlap.
  for (Size i = 0; i < count; ++i) {
    const nb::handle array = entry_of(arrays, i);
    if (!PyArray_CheckExact(array.ptr())) break;
    prefetch_line(PyArray_DIMS(as_array(array)));
    prefetch_line(&reinterpret_cast<PyArrayObject_fields*>(array.ptr())->flags);
  }
  Memory item;
  bool is_good = count && open(entry_of(arrays, 0), item);
  Batch batch = is_good ? Batch(item.elements, count, item.shape.count(), arrays) : Batch();
  batch.on_host = item.on_host;
  batch.anchors_ = std::make_shared<Anchors>();
  batch.anchors_->reserve(is_good ? count : 0);
  const uint64_t device = item.tensor.type_and_device;
  for (Size i = 0; is_good && i < count; ++i) {
    is_good =
        i == 0 || (open(entry_of(arrays, i), item) && item.shape.count() == batch.items.rank &&
                   item.elements.are_same_as(batch.elements) && item.on_host == batch.on_host &&
                   item.tensor.type_and_device == device);
    if (!is_good) break;
    batch.set(i, item.address, item.shape.begin(), item.strides.begin());
    if (item.anchor) batch.anchors_->emplace_back(std::move(item.anchor), i);
  }
  batch.owns_each_ = true;
  is_good ? batch.survey() : batch.elements.dtype.reset();
  return batch;
}

TILEFILL_FLATTEN Batch Batch::of_arrays(const nb::tuple& arrays, Opener& opener) {
  return of_each(arrays, [&](nb::handle array, Memory& memory) {
    const bool is_alike = array.type().is(nb::handle(entry_of(arrays, 0)).type());
    return is_alike && opener.open(array, memory) && !memory.elements.quantized;
  });
}

Batch Batch::of_tensors(const nb::tuple& arrays, bool on_host) {
  const Tensors* tensors = shared()->tensors;
  Batch batch = of_each(arrays, [tensors](nb::handle tensor, Memory& memory) {
    return tensors->open(tensor, memory, Access::Read) && !memory.elements.quantized;
  });
  batch.on_host = on_host;
  return batch;
}

Batch Batch::of_views(const nb::tuple& views) {
  Batch batch =
      of_each(views, [](nb::handle view, Memory& memory) { return memory.read_view(view), true; });
  if (!batch) throw nb::value_error("expected views of one dtype and rank");
  return batch;
}

// Holding a memoryview stops another thread from resizing an array.array under the kernels.
Batch Batch::of_buffers(const nb::tuple& buffers, nb::handle dtype) {
  nb::list views;
  Batch batch({nb::borrow(dtype)}, buffers.size(), 1, views);
  std::string format;
  for (Size i = 0; i < batch.items.count; ++i) {
    const nb::object view = checked(PyMemoryView_FromObject(entry_of(buffers, i)));
    views.append(view);
    Py_buffer buffer;
    if (PyObject_GetBuffer(view.ptr(), &buffer, PyBUF_RECORDS_RO) < 0) pass_error_on();
    if (i == 0) format = buffer.format;
    const bool suits =
        buffer.ndim == 1 && buffer.itemsize == batch.items.itemsize && format == buffer.format;
    const Size length = suits ? buffer.shape[0] : 0, stride = suits ? buffer.strides[0] : 0;
    batch.set(i, reinterpret_cast<Size>(buffer.buf), &length, &stride);
    PyBuffer_Release(&buffer);
    if (!suits) return {};
  }
  batch.survey();
  return batch;
}

Batch Batch::of_lists(const nb::tuple& lists) {
  std::vector<Size> shapes;
  const nb::object vector = read_lists(lists, nb::none(), shapes);
  return vector ? of_blocks(vector, shapes.data(), lists.size(), shapes.size() / lists.size())
                : Batch();
}

Batch Batch::of_blocks(nb::handle given, const Size* shape, Size count, Size rank) {
  PyArrayObject* vector = as_array(given);
  if (PyArray_NDIM(vector) != 1 || !PyArray_IS_C_CONTIGUOUS(vector))
    throw nb::value_error("expected a gapless vector");
  const Size first = reinterpret_cast<Size>(PyArray_DATA(vector));
  const Size available = PyArray_DIM(vector, 0) * PyArray_ITEMSIZE(vector);
  Batch batch({dtype_of_array(given)}, count, rank, given);
  Sizes steps(rank, 0);
  for (Size item = 0, used = 0; item < batch.items.count; ++item, shape += rank) {
    Size bytes = batch.items.itemsize;
    for (Size axis = rank; axis-- > 0;) {
      steps[axis] = bytes;
      if (shape[axis] < 0 || product_overflows(bytes, shape[axis], bytes)) bytes = INT64_MAX;
    }
    if (bytes > available - used) throw nb::value_error("a block is out of range");
    batch.set(item, first + used, shape, steps.begin());
    used += bytes;
  }
  batch.survey();
  return batch;
}

Batch Batch::of_rows(const Memory& stacked) {
  if (stacked.shape.count() == 0) throw nb::value_error("no such axis");
  Batch batch(stacked, stacked.shape[0], stacked.shape.count() - 1);
  batch.longest = stacked.shape.after_first();
  for (Size item = 0; item < batch.items.count; ++item) {
    const Size address = stacked.address ? stacked.address + item * stacked.strides[0] : 0;
    batch.set(item, address, stacked.shape.begin() + 1, stacked.strides.begin() + 1);
  }
  batch.survey();
  return batch;
}

Batch Batch::of_one(const Memory& array) {
  Batch batch(array, 1, array.shape.count());
  batch.set(0, array.address, array.shape.begin(), array.strides.begin());
  batch.survey();
  return batch;
}

Batch Batch::of_runs(const Memory& padded, nb::handle given, nb::object& offsets) {
  const Memory mask(given);
  const bool is_whole =
      PyDataType_ISINTEGER(mask.elements.descr()) || PyDataType_ISBOOL(mask.elements.descr());
  const bool suits =
      is_whole && padded.shape.count() >= 2 && mask.shape == Sizes::of(padded.shape.begin(), 2);
  Batch runs = suits ? Batch(padded, 0, padded.shape.count() - 1) : Batch();
  if (!suits) return runs;
  const Size rows = mask.shape[0], length = mask.shape[1], width = mask.elements.itemsize();
  const auto end_of = width == 1   ? end_of_run<uint8_t>
                      : width == 2 ? end_of_run<uint16_t>
                      : width == 4 ? end_of_run<uint32_t>
                                   : end_of_run<uint64_t>;
  offsets = new_array(Sizes(1, rows + 1), dtype_numbered(NPY_INT64));
  auto* const totals = static_cast<Size*>(PyArray_DATA(as_array(offsets)));
  runs.items.table.resize(rows * runs.items.width());
  mask.anchor.check();
  totals[0] = 0;
  for (Size i = 0; i < rows; ++i) {
    const auto* marks = reinterpret_cast<const Byte*>(mask.address + i * mask.strides[0]);
    totals[i + 1] = totals[i];
    for (Size start = 0, end;
         (start = end_of(marks, mask.strides[1], start, length, false)) < length; start = end) {
      end = end_of(marks, mask.strides[1], start + 1, length, true);
      const Size run = runs.items.count++,
                 offset = i * padded.strides[0] + start * padded.strides[1];
      if (run >= rows) runs.items.table.resize(runs.items.count * runs.items.width());
      runs.set(run, padded.address ? padded.address + offset : 0, padded.shape.begin() + 1,
               padded.strides.begin() + 1);
      totals[i + 1] += runs.row(run)[1] = end - start;
    }
  }
  runs.items.table.resize(runs.items.count * runs.items.width());
  runs.longest = padded.shape.after_first(), runs.longest[0] = 0;
  runs.survey();
  runs.pack();
  return runs;
}

}  // namespace tilefill
