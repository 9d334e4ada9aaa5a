// Reads tensors through the C exchange table of DLPack 1.3, which is far cheaper than their
// attributes and, unlike Tensor.numpy(), leaves their storage resizable.
#include "python/bindings.h"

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
  void* unused[4];
  int (*describe)(void* object, DlTensor* tensor);
};

TensorReader::TensorReader(nb::handle type) {
  const nb::object capsule = type.attr("__dlpack_c_exchange_api__");
  table_ =
      static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (!table_) throw nb::python_error();
  if (table_->major_version != 1 || !table_->describe)
    throw nb::type_error("unsupported DLPack exchange table");
}

uint64_t TensorReader::read(nb::handle object, Size itemsize, Layout& layout) const {
  const uint64_t kind = describe(object, itemsize, layout);
  const bool is_empty = std::count(layout.shape, layout.shape + layout.rank, 0);
  // A view of freed storage has its bare offset for an address. Only a low one can be that.
  if (!is_empty && uint64_t(layout.address) >> 40 == 0 &&
      (!layout.address || !nb::cast<Size>(object.attr("untyped_storage")().attr("data_ptr")()))) {
    throw nb::value_error("the tensor has no memory behind it; pass a materialised one");
  }
  return kind;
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
static nb::object view_at(Size address, const nb::tuple& shape, const nb::tuple& strides,
                          nb::handle dtype, nb::handle owner) {
  if (shape.size() > NPY_MAXDIMS) throw nb::value_error("a tensor can have 64 axes at most");
  Layout layout;
  layout.address = address, layout.rank = int(shape.size());
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.shape[axis] = nb::cast<Size>(shape[axis]);
    layout.strides[axis] = nb::cast<Size>(strides[axis]) * PyDataType_ELSIZE(as_dtype(dtype));
  }
  return view_of(layout, as_dtype(dtype), owner);
}

void bind_tensors(nb::module_& module) {
  module.def("view_at", view_at);
  module.def("has_dlpack_version", [](nb::handle capsule) {
    return PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  });
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<nb::handle>())
      .def("view",
           [](const TensorReader& reader, nb::handle tensor, nb::handle dtype) {
             Layout layout;
             reader.read(tensor, PyDataType_ELSIZE(as_dtype(dtype)), layout);
             return view_of(layout, as_dtype(dtype), tensor);
           })
      .def("kind", [](const TensorReader& reader, nb::handle tensor) {
        Layout layout;
        return reader.describe(tensor, 1, layout);
      });
}

}  // namespace tilefill
