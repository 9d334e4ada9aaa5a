// The native route: from a call's usual arguments straight to a request. Whatever here returns
// false or null sends the call to the general route, which also finds the words for every error.
#pragma once

#include <tuple>

#include "python/request.h"

namespace tilefill {

// A reader's arguments, in the order of its parameters.
class Given {
 public:
  explicit Given(const Argument* all) : next_(all) {}
  // The next few, to be given names.
  template <size_t count>
  auto take() {
    return next_ += count, at(next_ - count, std::make_index_sequence<count>());
  }

 private:
  template <size_t... i>
  static auto at(const Argument* first, std::index_sequence<i...>) {
    return std::tie(first[i]...);
  }

  const Argument* next_;
};

// The parameters that `Asked::from` takes.
#define TILEFILL_ASKED "dtype", "scale", "mean", "std"

struct Placing {
  Argument shape, axis, multiple_of, side, truncate;
};

struct Asked {
  Argument dtype, scale, mean, std;

  static Asked from(Given& given) {
    const auto [dtype, scale, mean, std] = given.take<4>();
    return {dtype, scale, mean, std};
  }
  bool computes() const { return scale.is_given() || mean.is_given() || std.is_given(); }
};

// A request, and the steps that fill it in.
struct Call : Request {
  Opener opener;

  // The result is like `x`, until `convert` says otherwise.
  bool open_source(nb::handle x) { return opener.open(x, source) && (result = source.elements); }
  bool open_out(Argument given) {
    return !given.is_given() || opener.open(given, out, Access::Write);
  }
  // Chooses the result's elements, for a source or items of that shape. A factor may not vary along
  // the `changed` axes.
  bool convert(const Elements& own, const Asked& asked, const Sizes& shape, AxisSet changed);
  // Puts the result in the library of `like`. Beside `out`, the general route sees that both agree.
  bool follow(Argument like) {
    return !like.is_given() || (!out && (result = opener.in_library_of(result, like)));
  }
  // As `convert`, with no arithmetic.
  bool convert_to(Elements wanted, const Elements& own);
  // Makes `operand` one element of the result's kind, from a plain number. No value means zero.
  bool set_number(Memory& operand, nb::handle value);
  // Only for numbers: the array functions pad with the number 0, which in a string would be "0".
  bool set_padding(nb::handle value) {
    return PyDataType_ISNUMBER(result.descr()) &&
           set_number(constant, value || !result.meaning ? value : nb::handle(nb::int_(0)));
  }
  // For an array of one count, or of one for each index. With no axis, it flattens the source.
  MaybePlan repeat_by(nb::handle repeats, Argument axis);

  nb::object write(MaybePlan made) {
    plan = std::move(made);
    return out && !out.elements.are_same_as(result) ? nb::object() : tilefill::write(*this);
  }
  nb::object write(const Batch& items, Plan made) { return batch = &items, write(std::move(made)); }
  // Writes one number everywhere.
  nb::object fill(nb::handle value, const Sizes& shape, nb::handle kernel) {
    return set_number(source, value)
               ? write(rules::fill({}, shape, kernel, !value && !result.quantized))
               : nb::object();
  }

 private:
  static constexpr Size kWidestNumber = 32;

  bool read_factors(const Asked& asked, const Sizes& shape, AxisSet changed);

  std::optional<OwnedCounts> own_counts_;
  alignas(16) Byte numbers_[2][kWidestNumber];  // for the source and the constant
};

// How large a slot is, and where in it an array goes. The twin of tilefill/_arguments/placement.py.
struct Placement : Alignment {
  // With `axis`, the other arguments have an entry for each named axis, or one for all. Without
  // it, that holds for every axis of a lone array, while a batch has rules of its own.
  bool read(const Placing& given, const Sizes& longest, bool is_batch);
  void apply(Batch& batch) const {
    if (moves()) batch.align(slot, *this);
    if (is_cut) batch.cut(slot);  // what is cut away need not fit the dtype
  }

  Sizes slot;
  AxisSet named = 0;
  bool is_cut = false;  // the longest item is
};

// Reads the calls of one function, or the inputs and attrs of one kernel.
class Reader {
 public:
  static constexpr size_t kMostParameters = 20;
  using Read = nb::object (*)(Call& call, Given given);

  class Values {
   public:
    ~Values() {
      for (size_t i = 0; i < count_; ++i) Py_DECREF(kept_[i]);
    }
    // Once for each parameter. Without a GIL, another thread may be changing a list.
    void set(size_t i, PyObject* value) {
      const bool is_copied = !kHasGil && PyList_CheckExact(value);
      given[i].object = is_copied ? keep(as_tuple(value).release().ptr()) : value;
    }
    // Takes over a reference, such as one to what came from a dictionary that may change.
    PyObject* keep(PyObject* object) { return kept_[count_++] = object; }

    Argument given[kMostParameters];

   private:
    PyObject* kept_[2 * kMostParameters];
    size_t count_ = 0;
  };

  Reader(const char* name, size_t split, std::vector<const char*> parameters, Read read);
  // False unless each key of `named` is one of the parameters from `first` up to `end`. Lock a
  // dictionary that another thread could change.
  bool match(Argument named, Values& values, size_t first = 0, size_t end = kMostParameters) const;

  const char* name;
  size_t split;  // so many parameters may be given by position; for a kernel, they are the inputs
  Read read;

 private:
  std::vector<const char*> parameters_;
  std::vector<nb::handle> keys_;
};

using Readers = std::vector<Reader>;
// These two also read the kernels of their names.
nb::object zeros_like(Call& call, Given given), ones_like(Call& call, Given given);
Readers array_readers(), batch_readers(), kernel_readers();

// As Opener::open, but also for a Python number, a NumPy scalar or a runtime's own tensor.
bool open_tensor(Opener& opener, nb::handle given, Memory& memory, Access access = Access::Read);
// As `x.ravel()`, if that needs no copy.
bool flatten(Memory& array);

}  // namespace tilefill
