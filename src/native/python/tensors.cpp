// Reads tensors through the C exchange table of DLPack 1.3, which is far cheaper than their
// attributes and, unlike Tensor.numpy(), leaves their storage resizable.
#include "python/anchors.h"

namespace tilefill {

struct DlTensor {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements
  uint64_t byte_offset;
};

struct ExchangeTable {
  uint32_t major_version, minor_version;
  // For an older version, or null. Only up to here do versions agree.
  const ExchangeTable* earlier;
  void* unused[3];
  int (*describe)(void* object, DlTensor* tensor);
};

TensorReader::TensorReader(nb::handle type, nb::handle storage_type)
    : storage_of_(nb::getattr(type, "untyped_storage").release()) {
  const nb::object capsule = type.attr("__dlpack_c_exchange_api__");
  table_ =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (!table_) throw nb::python_error();
  while (table_ && table_->major_version != 1) table_ = table_->earlier;
  if (!table_ || !table_->describe)
    throw nb::type_error("these tensors do not offer version 1 of DLPack; upgrade tilefill");
  anchor_storages_of(storage_type);
}

Anchor TensorReader::anchor(nb::handle tensor, Size itemsize, const Layout& layout) const {
  Extent addresses{layout.address, layout.address + itemsize};
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.shape[axis] == 0) return {};
    addresses.add_axis(layout.shape[axis], layout.strides[axis]);
  }
  return {call(storage_of_, tensor), addresses};
}

nb::object TensorReader::view(nb::handle tensor, PyArray_Descr* dtype, const Layout& layout) const {
  const Anchor held = anchor(tensor, PyDataType_ELSIZE(dtype), layout);
  held.check();
  return view_of(layout, dtype, held ? held.owner() : tensor);
}

uint64_t TensorReader::describe(nb::handle object, Size itemsize, Layout& layout) const {
  DlTensor tensor;
  if (table_->describe(object.ptr(), &tensor) != 0) throw nb::python_error();
  if (tensor.rank > NPY_MAXDIMS) throw nb::value_error("a tensor can have 64 axes at most");
  bool is_empty = false;
  layout.rank = tensor.rank;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    layout.shape[axis] = tensor.shape[axis];
    layout.strides[axis] = tensor.strides[axis] * itemsize;
    is_empty |= tensor.shape[axis] == 0;
  }
  const bool has_address = tensor.data && !is_empty;
  layout.address = has_address ? reinterpret_cast<Size>(tensor.data) + tensor.byte_offset : 0;
  return uint64_t(tensor.code) | uint64_t(tensor.bits) << 8 | uint64_t(tensor.lanes) << 16 |
         uint64_t(uint8_t(tensor.device_type)) << 32 | uint64_t(uint16_t(tensor.device_id)) << 40;
}

// For a tensor that DLPack cannot describe. The strides are in elements.
static nb::object view_at(const TensorReader& reader, nb::handle tensor, nb::handle dtype,
                          Size address, const nb::tuple& shape, const nb::tuple& strides) {
  if (shape.size() > NPY_MAXDIMS) throw nb::value_error("a tensor can have 64 axes at most");
  Layout layout;
  layout.address = address, layout.rank = int(shape.size());
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.shape[axis] = nb::cast<Size>(shape[axis]);
    layout.strides[axis] = nb::cast<Size>(strides[axis]) * PyDataType_ELSIZE(as_dtype(dtype));
  }
  return reader.view(tensor, as_dtype(dtype), layout);
}

void bind_tensors(nb::module_& module) {
  module.def("has_dlpack_version", [](nb::handle capsule) {
    return PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  });
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<nb::handle, nb::handle>())
      .def("view",
           [](const TensorReader& reader, nb::handle tensor, nb::handle dtype) {
             Layout layout;
             reader.describe(tensor, PyDataType_ELSIZE(as_dtype(dtype)), layout);
             return reader.view(tensor, as_dtype(dtype), layout);
           })
      // Nobody else has a new tensor, so it needs no anchor.
      .def("view_new",
           [](const TensorReader& reader, nb::handle tensor, nb::handle dtype) {
             Layout layout;
             reader.describe(tensor, PyDataType_ELSIZE(as_dtype(dtype)), layout);
             return view_of(layout, as_dtype(dtype), tensor);
           })
      .def("view_at", view_at)
      .def("kind", [](const TensorReader& reader, nb::handle tensor) {
        Layout layout;
        return reader.describe(tensor, 1, layout);
      });
}

}  // namespace tilefill
