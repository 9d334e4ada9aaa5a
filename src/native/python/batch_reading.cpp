// The ways to make a batch's table.
#include <cstring>

#include "python/batch.h"
#include "python/shared.h"
#include "python/tensors.h"

namespace tilefill {
namespace {

// The first index from `i` on, and below `end`, at which a mask's row no longer `is_set`.
template <class Word>
Size end_of_run(const Byte* row, Size step, Size i, Size end, bool is_set) {
  const auto differs = [=](Size at) {
    Word word;
    std::memcpy(&word, row + at, sizeof word);
    return Byte((word != 0) != is_set);
  };
  constexpr Size kBlock = 16;  // which the compiler tests at once
  for (; step == sizeof(Word) && i + kBlock <= end; i += kBlock) {
    Byte any = 0;
    for (Size k = 0; k < kBlock; ++k) any |= differs((i + k) * sizeof(Word));
    if (any) break;
  }
  while (i < end && !differs(i * step)) ++i;
  return i;
}

}  // namespace

Batch::Batch(Elements own, Size count, Size rank, std::shared_ptr<Kept> kept)
    : items{count, rank, own.itemsize(), std::vector<Size>(count * (1 + 3 * rank))},
      elements(std::move(own)),
      longest(rank, 0),
      strides(rank, 0),
      kept_(std::move(kept)) {}

Batch::Batch(const Memory& model, Size count, Size rank, nb::handle owner)
    : Batch(model.elements, count, rank, std::make_shared<Kept>(Kept{nb::borrow(owner), {}})) {
  on_host = model.on_host;
}

void Batch::set(Size item, Size address, const Size* lengths, const Size* steps) {
  Size* const own = row(item);
  own[0] = address;
  for (Size axis = 0; axis < items.rank; ++axis)
    own[1 + axis] = lengths[axis], own[1 + items.rank + axis] = steps[axis];
}

template <class Open>
std::optional<Batch> Batch::of_each(const nb::tuple& arrays, Open open) {
  const Size count = arrays.size();
  Memory first;
  if (count == 0 || !open(PyTuple_GET_ITEM(arrays.ptr(), 0), first)) return {};
  std::optional<Batch> batch = Batch(first, count, first.shape.count(), arrays);
  batch->owns_each_ = true;
  batch->kept_->anchors.reserve(count);
  const auto add = [&](Size i, Memory& item) {
    batch->set(i, item.address, item.shape.begin(), item.strides.begin());
    if (item.anchor) batch->kept_->anchors.emplace_back(std::move(item.anchor), i);
  };
  add(0, first);
  Memory item;
  for (Size i = 1; i < count; ++i) {
    if (!open(PyTuple_GET_ITEM(arrays.ptr(), i), item) ||
        item.shape.count() != first.shape.count() || !item.elements.are_same_as(first.elements) ||
        item.on_host != first.on_host || item.device != first.device) {
      return {};
    }
    add(i, item);
  }
  batch->survey();
  return batch;
}

std::optional<Batch> Batch::of_arrays(const nb::tuple& arrays, Opener& opener) {
  return of_each(arrays, [&](nb::handle array, Memory& memory) {
    const bool is_alike = array.type().is(nb::handle(PyTuple_GET_ITEM(arrays.ptr(), 0)).type());
    return is_alike && opener.open(array, memory) && !memory.elements.quantized;
  });
}

std::optional<Batch> Batch::of_tensors(const nb::tuple& arrays, bool on_host) {
  const Tensors* tensors = shared()->tensors;
  std::optional<Batch> batch = of_each(arrays, [tensors](nb::handle tensor, Memory& memory) {
    return tensors->open(tensor, memory, Access::Read) && !memory.elements.quantized;
  });
  if (batch) batch->on_host = on_host;
  return batch;
}

Batch Batch::of_views(const nb::tuple& views) {
  std::optional<Batch> batch =
      of_each(views, [](nb::handle view, Memory& memory) { return memory.read_view(view), true; });
  if (!batch) throw nb::value_error("expected views of one dtype and rank");
  return std::move(*batch);
}

// Holding a memoryview stops another thread from resizing an array.array under the kernels.
std::optional<Batch> Batch::of_buffers(const nb::tuple& buffers, nb::handle dtype) {
  nb::list views;
  Batch batch({nb::borrow(dtype)}, buffers.size(), 1, std::make_shared<Kept>(Kept{views, {}}));
  const char* format = nullptr;
  for (Size i = 0; i < batch.items.count; ++i) {
    const nb::object view = checked(PyMemoryView_FromObject(PyTuple_GET_ITEM(buffers.ptr(), i)));
    views.append(view);
    const Py_buffer* buffer = PyMemoryView_GET_BUFFER(view.ptr());
    if (!format) format = buffer->format;
    if (buffer->ndim != 1 || buffer->itemsize != batch.items.itemsize ||
        std::strcmp(format, buffer->format)) {
      return {};
    }
    const Size length = buffer->shape[0], stride = buffer->strides[0];
    batch.set(i, reinterpret_cast<Size>(buffer->buf), &length, &stride);
  }
  return std::move(batch.survey());
}

Batch Batch::of_blocks(nb::handle given, nb::handle given_shapes) {
  const Memory vector(given), shapes(converted(given_shapes, NPY_INT64));
  if (!PyArray_IS_C_CONTIGUOUS(as_array(given)) || shapes.shape.count() != 2)
    throw nb::value_error("expected a gapless vector, and a row for each item");
  const Size rank = shapes.shape[1], available = vector.extent().high;
  Batch batch(vector, shapes.shape[0], rank, given);
  const Size* shape = reinterpret_cast<const Size*>(shapes.address);
  Sizes steps(rank, 0);
  for (Size item = 0, used = 0; item < batch.items.count; ++item, shape += rank) {
    Size bytes = batch.items.itemsize;
    for (Size axis = rank; axis-- > 0;) {
      steps[axis] = bytes;
      if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes)) bytes = INT64_MAX;
    }
    if (bytes > available - used) throw nb::value_error("a block is out of range");
    batch.set(item, vector.address + used, shape, steps.begin());
    used += bytes;
  }
  return std::move(batch.survey());
}

Batch Batch::of_rows(const Memory& stacked) {
  if (stacked.shape.count() == 0) throw nb::value_error("no such axis");
  Batch batch(stacked, stacked.shape[0], stacked.shape.count() - 1, stacked.array);
  batch.kept_->anchors.emplace_back(stacked.anchor, -1);
  batch.longest = stacked.shape.after_first();
  for (Size item = 0; item < batch.items.count; ++item) {
    const Size address = stacked.address ? stacked.address + item * stacked.strides[0] : 0;
    batch.set(item, address, stacked.shape.begin() + 1, stacked.strides.begin() + 1);
  }
  return std::move(batch.survey());
}

Batch Batch::of_one(const Memory& array) {
  Batch batch(array, 1, array.shape.count(), array.array);
  batch.kept_->anchors.emplace_back(array.anchor, -1);
  batch.set(0, array.address, array.shape.begin(), array.strides.begin());
  return std::move(batch.survey());
}

std::optional<Runs> Runs::of(nb::handle given) {
  const Memory mask(given);
  const PyArray_Descr* dtype = as_dtype(mask.elements.dtype);
  if (mask.shape.count() != 2 || !(PyDataType_ISINTEGER(dtype) || PyDataType_ISBOOL(dtype)))
    return {};
  const Size rows = mask.shape[0], length = mask.shape[1], width = mask.elements.itemsize();
  const auto end_of = width == 1   ? end_of_run<uint8_t>
                      : width == 2 ? end_of_run<uint16_t>
                      : width == 4 ? end_of_run<uint32_t>
                                   : end_of_run<uint64_t>;
  Runs runs{{}, {}, new_array(Sizes(1, rows + 1), dtype_numbered(NPY_INT64))};
  runs.starts.reserve(rows), runs.ends.reserve(rows);
  auto* offsets = static_cast<Size*>(PyArray_DATA(as_array(runs.offsets)));
  mask.anchor.check();
  offsets[0] = 0;
  for (Size i = 0; i < rows; ++i) {
    const auto* row = reinterpret_cast<const Byte*>(mask.address + i * mask.strides[0]);
    offsets[i + 1] = offsets[i];
    for (Size start = 0; (start = end_of(row, mask.strides[1], start, length, false)) < length;) {
      const Size end = end_of(row, mask.strides[1], start + 1, length, true);
      runs.starts.push_back(i * length + start), runs.ends.push_back(i * length + end);
      offsets[i + 1] += end - start;
      start = end;
    }
  }
  return runs;
}

}  // namespace tilefill
