#include "python/anchors.h"

#include <string>

#include "python/items.h"

namespace tilefill {
namespace {

// Never freed.
struct {
  nb::handle type, address, bytes;
} storages;

Size address_of(PyArrayObject* array) { return reinterpret_cast<Size>(PyArray_DATA(array)); }

Extent addresses_of(PyArrayObject* array) {
  const Extent extent = extent_of(array);
  return {address_of(array) + extent.low, address_of(array) + extent.high};
}

PyObject* owner_of(PyObject* object) {
  for (; object && PyArray_Check(object); object = PyArray_BASE(as_array(object))) {
    if (PyArray_CHKFLAGS(as_array(object), NPY_ARRAY_OWNDATA)) return object;
  }
  auto* const storage_type = reinterpret_cast<PyTypeObject*>(storages.type.ptr());
  return object && storage_type && PyObject_TypeCheck(object, storage_type) ? object : nullptr;
}

Extent memory_of(PyArrayObject* owner) {
  Size bytes = PyArray_ITEMSIZE(owner);  // PyArray_NBYTES is a call into NumPy
  for (int axis = 0; axis < PyArray_NDIM(owner); ++axis) bytes *= PyArray_DIM(owner, axis);
  return {address_of(owner), address_of(owner) + bytes};
}

Extent memory_of_storage(nb::handle owner) {
  try {
    const Size address = nb::cast<Size>(call(storages.address, owner));
    return {address, address ? address + nb::cast<Size>(call(storages.bytes, owner)) : 0};
  } catch (nb::python_error& error) {  // a tensor of lazy zeros has a size, but no address to give
    return error.restore(), forget_error(), Extent{};
  }
}

void check_operands(nb::args operands) {
  for (nb::handle operand : operands) {
    if (nb::isinstance<OwnedItems>(operand)) {
      nb::cast<const OwnedItems&>(operand).check_in_place();
    } else if (nb::isinstance<OwnedCounts>(operand)) {
      nb::cast<const OwnedCounts&>(operand).anchor.check();
    } else {
      Anchor(operand).check();
    }
  }
}

// A view that only we hold, so that nobody can set its shape, strides or dtype during a call.
nb::object private_view(nb::handle object, nb::handle dtype) {
  PyArrayObject* array = as_array(object);
  if (PyArray_DESCR(array) != as_dtype(dtype) &&
      !PyArray_EquivTypes(PyArray_DESCR(array), as_dtype(dtype))) {
    throw nb::value_error("an array's dtype was set during the call; do that before or after it");
  }
  check_in_place(object);
  return checked(PyArray_View(array, nullptr, &PyArray_Type));
}

}  // namespace

Anchor::Anchor(nb::handle object) {
  if (PyTuple_CheckExact(object.ptr())) {
    const Size address = nb::cast<Size>(object[1]);
    Extent addresses{address, address + nb::cast<Size>(object[4])};
    const nb::object shape = object[2], strides = object[3];
    for (size_t axis = 0; axis < nb::len(shape); ++axis) {
      const Size length = nb::cast<Size>(shape[axis]);
      if (length == 0) return;
      addresses.add_axis(length, nb::cast<Size>(strides[axis]));
    }
    *this = {object[0], addresses};
  } else if (PyObject* owner = PyArray_Check(object.ptr()) ? owner_of(object.ptr()) : nullptr) {
    addresses_ = object.is(owner) ? memory_of(as_array(object)) : addresses_of(as_array(object));
    if (addresses_.low < addresses_.high) owner_ = nb::borrow(owner);
  }
}

bool Anchor::holds() const {
  if (!owner_) return true;
  const bool is_array = PyArray_Check(owner_.ptr());
  return (is_array ? memory_of(as_array(owner_)) : memory_of_storage(owner_)).contains(addresses_);
}

void Anchor::refuse(Size item) {
  const std::string which = item < 0 ? "an array" : "item " + std::to_string(item) + ": it";
  const std::string problem =
      which +
      " has no memory behind it, or too little, as its storage was freed, shrunk or moved; "
      "pass a materialised one, and resize nothing during the call";
  throw nb::value_error(problem.c_str());
}

nb::object Anchor::pin() const {
  if (!owner_ || !PyArray_Check(owner_.ptr())) return {};
  // A weak reference stops even `resize(refcheck=False)`.
  return checked(PyWeakref_NewRef(owner_.ptr(), nullptr));
}

void anchor_storages_of(nb::handle type) {
  storages = {type.inc_ref(), nb::getattr(type, "data_ptr").release(),
              nb::getattr(type, "nbytes").release()};
}

void bind_anchors(nb::module_& module) {
  module.def("address_of", [](nb::handle array) { return address_of(as_array(array)); });
  module.def("check_in_place", check_operands);
  module.def("private_view", private_view);
  module.def("pin", [](nb::handle array) {
    const nb::object pin = Anchor(array).pin();
    return pin ? pin : nb::none();
  });
}

}  // namespace tilefill
