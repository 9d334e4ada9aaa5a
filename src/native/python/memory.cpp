#include "python/memory.h"

#include "python/batch.h"
#include "python/counts.h"
#include "python/shared.h"
#include "python/tensors.h"

namespace tilefill {
namespace {

nb::handle memmap_type;  // set once, at import

bool is_numpy(nb::handle array) {
  return PyArray_CheckExact(array.ptr()) || array.type().is(memmap_type);
}

// Null unless `dtype` is one of NumPy's, or its name or scalar type.
nb::object numpy_dtype(PyObject* dtype) {
  if (is_dtype(dtype)) return nb::borrow(dtype);
  if (!PyType_CheckExact(dtype) && !PyUnicode_CheckExact(dtype)) return {};
  PyArray_Descr* found = nullptr;
  if (!park_if_python_exits([&] { return PyArray_DescrConverter(dtype, &found); })) forget_error();
  return nb::steal(reinterpret_cast<PyObject*>(found));
}

nb::object dtype_in(nb::handle holder) {
  nb::object dtype = attribute(holder, TILEFILL_NAME("dtype"));
  return as_dtype(dtype), dtype;
}

bool are_equivalent(nb::handle a, nb::handle b) {
  if (a.is(b)) return true;
  PyArray_Descr *first = as_dtype(a), *second = as_dtype(b);
  // NumPy would look for a cast before it saw that the widths differ.
  return PyDataType_ELSIZE(first) == PyDataType_ELSIZE(second) && PyArray_EquivTypes(first, second);
}

void check_in_place(nb::args operands) {
  for (nb::handle operand : operands) {
    if (nb::isinstance<Batch>(operand)) {
      nb::cast<const Batch&>(operand).check_in_place();
    } else if (nb::isinstance<OwnedCounts>(operand)) {
      nb::cast<const OwnedCounts&>(operand).memory.anchor.check();
    } else if (PyArray_Check(operand.ptr()) || nb::hasattr(operand, "address")) {
      Memory(operand).anchor.check();
    }
  }
}

bool may_overlap(nb::handle out, nb::handle source) {
  if (nb::isinstance<Batch>(source)) return nb::cast<const Batch&>(source).overlaps(Memory(out));
  return Memory(out).overlaps(Memory(source));
}

// A view that only we hold, so that nobody can set its shape, strides or dtype during a call.
nb::object private_view(nb::handle array, nb::handle dtype) {
  if (!are_equivalent(dtype_of_array(array), dtype))
    throw nb::value_error("an array's dtype was set during the call; do that before or after it");
  if (!PyArray_CHKFLAGS(as_array(array), NPY_ARRAY_OWNDATA)) Memory(array).anchor.check();
  return checked(PyArray_View(as_array(array), nullptr, &PyArray_Type));
}

}  // namespace

Elements Elements::of_adapter(nb::handle adapter) {
  const nb::object meaning = attribute(adapter, TILEFILL_NAME("meaning"));
  return {dtype_in(adapter), meaning.is_none() ? nb::object() : meaning, nb::borrow(adapter)};
}

bool Elements::are_same_as(const Elements& other) const {
  if (!are_equivalent(dtype, other.dtype)) return false;
  return meaning.is(other.meaning) || (meaning && other.meaning && meaning.equal(other.meaning));
}

std::optional<Type> type_named(Argument name) {
  constexpr const char* kNames[kTypes] = {"bool",     "int8",    "uint8",  "int16",  "uint16",
                                          "int32",    "uint32",  "int64",  "uint64", "float16",
                                          "bfloat16", "float32", "float64"};
  for (int type = 0; type < kTypes; ++type)
    if (name.is(kNames[type])) return Type(type);
  return {};
}

std::optional<Type> Elements::number_type() const {
  if (meaning) return type_named(meaning);
  const PyArray_Descr* own = descr();
  if (!PyArray_ISNBO(own->byteorder)) return {};
  if (PyDataType_ISINTEGER(own))
    return Type(int(Type::I8) + 2 * trailing_zeros(itemsize()) + PyDataType_ISUNSIGNED(own));
  switch (own->type_num) {
    case NPY_BOOL: return Type::Bool;
    case NPY_HALF: return Type::F16;
    case NPY_FLOAT: return Type::F32;
    case NPY_DOUBLE: return Type::F64;
    default: return {};
  }
}

nb::object Elements::maker() const {
  return quantized ? call(shared()->hooks.adapt, quantized)[0] : adapter;
}

TILEFILL_FLATTEN void Memory::read_view(nb::handle view) {
  if (view.is_none()) return;
  array = inner = nb::borrow(view);
  if (PyArray_Check(view.ptr())) {
    PyArrayObject* own = as_array(view);
    elements.dtype = dtype_of_array(view);
    address = reinterpret_cast<Size>(PyArray_DATA(own));
    shape.assign(PyArray_DIMS(own), PyArray_NDIM(own));
    strides.assign(PyArray_STRIDES(own), PyArray_NDIM(own));
    anchor_to(view);
    return;
  }
  read_device_array(view);
}

TILEFILL_NOINLINE void Memory::read_device_array(nb::handle view) {
  const auto field = [view](nb::handle name) { return attribute(view, name); };
  on_host = false;
  elements.dtype = dtype_in(view);
  address = nb::cast<Size>(field(TILEFILL_NAME("address")));
  shape = Argument(field(TILEFILL_NAME("shape"))).integers();
  strides = Argument(field(TILEFILL_NAME("strides"))).integers();
  if (shape.has_negative() || strides.count() != shape.count())
    throw nb::value_error("an array needs a whole length and a stride for each of its axes");
  anchor_to(field(TILEFILL_NAME("_storage")));
}

void Memory::anchor_to(nb::handle holder) {
  addresses = {address, address + elements.itemsize()};
  for (Size axis = 0; axis < shape.count(); ++axis) addresses.add_axis(shape[axis], strides[axis]);
  if (shape.has(0)) addresses = {address, address};
  anchor = {holder, addresses};
}

nb::object Memory::view(nb::handle owner) const {
  if (address == 0) return new_array(shape, elements.dtype, true);  // it has no elements
  nb::object view = checked(PyArray_NewFromDescr(
      &PyArray_Type, as_dtype(elements.dtype.inc_ref()), int(shape.count()), shape.begin(),
      strides.begin(), reinterpret_cast<void*>(address), NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(view), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return view;
}

const Tensors* Opener::unwatched_tensors() {
  const Tensors* tensors = shared()->tensors;
  if (tensors && !is_watched_) is_watched_ = tensors->are_watched();
  return tensors && !*is_watched_ ? tensors : nullptr;
}

bool Opener::is_watched() { return !unwatched_tensors() && is_watched_.value_or(false); }

bool Opener::open(nb::handle array, Memory& memory, Access access) {
  if (!array) return false;
  if (is_numpy(array)) {
    memory.read_view(array);
    return access == Access::Read || PyArray_ISWRITEABLE(as_array(array));
  }
  if (const Tensors* tensors = shared()->tensors; tensors && tensors->is_tensor(array))
    return unwatched_tensors() && tensors->open(array, memory, access) && memory.on_host;
  if (!array.type().is(shared()->hooks.quantized_type)) return false;
  const nb::object parts = call(shared()->hooks.unwrap, array);
  if (!open(Argument(parts)[0], memory, access) || memory.elements.meaning) return false;
  memory.array = nb::borrow(array);
  memory.elements = {memory.elements.dtype, nb::borrow(Argument(parts)[1]), {}, memory.array};
  return true;
}

void Opener::watch(Memory& memory) {
  const Tensors* tensors = shared()->tensors;
  if (memory.tensor.kind) tensors->watch(memory);
}

bool Opener::is_unchanged(const Memory& memory, Access access) {
  if (!memory) return true;
  if (memory.tensor.kind) {
    const Tensors* tensors = unwatched_tensors();
    return tensors && tensors->is_unchanged(memory);
  }
  PyArrayObject* now = as_array(memory.inner);
  const int rank = PyArray_NDIM(now);
  bool is_same =
      reinterpret_cast<Size>(PyArray_DATA(now)) == memory.address && rank == memory.shape.count();
  for (int axis = 0; is_same && axis < rank; ++axis) {
    is_same = PyArray_DIM(now, axis) == memory.shape[axis] &&
              PyArray_STRIDE(now, axis) == memory.strides[axis];
  }
  return is_same && (access == Access::Read || PyArray_ISWRITEABLE(now)) &&
         are_equivalent(dtype_of_array(memory.inner), memory.elements.dtype) &&
         memory.anchor.holds();
}

nb::object Opener::values(nb::handle given) {
  if (given && is_plain_row(given.ptr())) {
    return attempt([&] {
      if (!is_plain(given)) return nb::object();
      const nb::object rows = steady(given);
      return checked(park_if_python_exits([&] { return PyArray_FROM_O(rows.ptr()); }));
    });
  }
  if (given && is_numpy(given) && PyArray_CHKFLAGS(as_array(given), NPY_ARRAY_OWNDATA))
    return nb::borrow(given);
  Memory memory;
  if (!open(given, memory) || memory.elements.meaning || !memory.anchor.holds()) return {};
  return memory.tensor.kind ? memory.view(memory.anchor ? memory.anchor.owner() : given)
                            : memory.inner;
}

Elements Opener::with_dtype(const Elements& own, Argument dtype) {
  if (!dtype.is_given()) return own;
  if (own.quantized) return {};
  const nb::object in_numpy = numpy_dtype(dtype.object);
  if (in_numpy && !own.adapter) return {in_numpy};
  const Tensors* tensors = unwatched_tensors();
  if (!tensors || !(in_numpy || tensors->is_own_dtype(dtype))) return {};
  if (!own.adapter && tensors->may_have_default_device()) return {};
  return tensors->elements_for(in_numpy ? nb::handle(in_numpy) : nb::handle(dtype));
}

Elements Opener::in_library_of(const Elements& own, Argument like) {
  if (!own || own.quantized) return {};
  if (is_numpy(like)) return own.adapter ? Elements{} : own;
  const Tensors* tensors = unwatched_tensors();
  Memory model;
  if (!tensors ||
      !(tensors->is_tensor_class(like) || (tensors->is_tensor(like) && open(like, model))))
    return {};
  return own.adapter ? own : tensors->elements_for(own.dtype);
}

void bind_memory(nb::module_& module) {
  memmap_type = nb::object(nb::module_::import_("numpy").attr("memmap")).release();
  module.def("address_of", [](nb::handle view) { return Memory(view).address; });
  module.def("has_dlpack_version", [](nb::handle capsule) {
    return PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  });
  module.def("check_in_place", check_in_place);
  module.def("may_overlap", may_overlap);
  module.def("private_view", private_view);
  module.def("pin", [](nb::handle array) {
    const nb::object pin = Memory(array).anchor.pin();
    return pin ? pin : nb::none();
  });
}

}  // namespace tilefill
