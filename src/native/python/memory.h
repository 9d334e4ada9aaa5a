// Opening an array: from a caller's object to its memory, if we may touch that.
#pragma once

#include "python/anchors.h"
#include "python/argument.h"

namespace tilefill {

// What an array's elements are, and who makes new arrays of them.
struct Elements {
  nb::object dtype;  // NumPy's, in which they are stored
  // Null if the dtype says it all. Otherwise a Quantization, or a name such as "bfloat16".
  nb::object meaning = {};
  nb::object adapter = {};    // null for NumPy's own arrays, and for quantized ones
  nb::object quantized = {};  // such an array, whose adapter is looked up only when it is needed

  static Elements of_adapter(nb::handle adapter);

  explicit operator bool() const { return bool(dtype); }
  PyArray_Descr* descr() const { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }
  Size itemsize() const { return PyDataType_ELSIZE(descr()); }
  bool holds_objects() const { return descr()->type_num == NPY_OBJECT; }
  bool are_same_as(const Elements& other) const;
  // Their type for the conversion kernels, if they have one.
  std::optional<Type> number_type() const;
  // The adapter, or null for NumPy.
  nb::object maker() const;
};

// From a name in tilefill._values.conversion.NATIVE_TYPES.
std::optional<Type> type_named(Argument name);

// Where an array of any library lies. Its shape and strides are copies, which nobody else can set.
struct Memory {
  nb::object array;  // the caller's
  nb::object inner;  // the tensor or NumPy array that has the memory, which may be `array` itself
  Elements elements;
  Size address = 0;
  Sizes shape, strides;  // the strides are in bytes
  Extent addresses;      // that it spans
  Anchor anchor;
  bool on_host = true;
  struct {
    const struct TensorKind* kind = nullptr;  // null unless `inner` is a tensor
    uint64_t type_and_device = 0;             // as DLPack gives them
    bool is_inference = false;                // asked only of one that is to be written
    nb::object answers;                       // in a watched one: functions, and what they must say
  } tensor;

  Memory() = default;
  // Of a view that the general route has made: a NumPy array or a DeviceArray. None gives no array.
  explicit Memory(nb::handle view) { read_view(view); }
  void read_view(nb::handle view);

  explicit operator bool() const { return bool(elements); }
  // Works out `addresses`, and anchors them to a NumPy array or a storage.
  void anchor_to(nb::handle holder);
  Extent extent() const { return {addresses.low - address, addresses.high - address}; }
  bool overlaps(const Memory& other) const { return addresses.overlaps(other.addresses); }
  // As a NumPy array whose base is `owner`.
  nb::object view(nb::handle owner) const;

 private:
  void read_device_array(nb::handle view);
};

enum class Access { Read, Write };

// Opens the arrays of one call. Each function returns false or null for what needs the general
// route: an array that is traced, lazy, on a device or in need of a gradient, or no array at all.
class Opener {
 public:
  bool open(nb::handle array, Memory& memory, Access access = Access::Read);
  // After `watch`, `is_unchanged` tells whether `open` would give the same again, but sooner.
  static void watch(Memory& memory);
  bool is_unchanged(const Memory& memory, Access access);

  // The values of an array or of plain lists, as a NumPy array to read at once.
  nb::object values(nb::handle given);
  // Those of `own` in another dtype, if one is given. A dtype of PyTorch asks for tensors.
  Elements with_dtype(const Elements& own, Argument dtype);
  // Those of `own` in the library of `like`, which must be given.
  Elements in_library_of(const Elements& own, Argument like);

  // Whether a tracer would record how a new tensor is made, but not what we write into it.
  bool is_watched();

 private:
  // Null unless PyTorch is in use and no tracer is watching it, which is asked only once.
  const class Tensors* unwatched_tensors();

  std::optional<bool> is_watched_;
};

}  // namespace tilefill
