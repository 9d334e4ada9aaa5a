#include "python/anchors.h"

#include <string>

#include "python/shared.h"
#include "python/tensors.h"

namespace tilefill {

Anchor::Anchor(nb::handle holder, Extent addresses) : addresses_(addresses) {
  if (!holder || addresses.low == addresses.high) return;
  const Tensors* tensors = shared()->tensors;
  while (holder && !(tensors && tensors->is_storage(holder))) {
    if (!PyArray_Check(holder.ptr())) return;
    if (PyArray_CHKFLAGS(as_array(holder), NPY_ARRAY_OWNDATA)) break;
    holder = PyArray_BASE(as_array(holder));
  }
  owner_ = nb::borrow(holder);
}

bool Anchor::is_in_owner() const {
  if (!PyArray_Check(owner_.ptr())) {
    const Tensors* tensors = shared()->tensors;
    return tensors->addresses_of_storage(owner_).contains(addresses_);
  }
  PyArrayObject* owner = as_array(owner_);
  Size bytes = PyArray_ITEMSIZE(owner);  // PyArray_NBYTES is a call into NumPy
  for (int axis = 0; axis < PyArray_NDIM(owner); ++axis) bytes *= PyArray_DIM(owner, axis);
  const Size first = reinterpret_cast<Size>(PyArray_DATA(owner));
  return Extent{first, first + bytes}.contains(addresses_);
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

}  // namespace tilefill
