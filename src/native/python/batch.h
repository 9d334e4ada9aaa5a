// The items of a batch, as one table of addresses, lengths, strides and starts.
#pragma once

#include <memory>

#include "python/memory.h"

namespace tilefill {

// A bit for each axis.
using AxisSet = uint64_t;

// For each axis, how many halves of an item's padding, or of its cut, come first.
struct Lead {
  AxisSet one = 0, two = 0;

  void set(Size axis, Size halves) {
    one |= AxisSet(halves == 1) << axis, two |= AxisSet(halves == 2) << axis;
  }
  Size of(Size axis, Size amount) const {
    return two >> axis & 1 ? amount : one >> axis & 1 ? amount / 2 : 0;
  }
};

// Where in its slot an item goes.
struct Alignment {
  Lead padding, cuts;

  bool moves() const { return padding.one | padding.two | cuts.one | cuts.two; }
  // In a slot that is `excess` shorter than the item.
  Size start(Size axis, Size excess) const {
    return (excess > 0 ? cuts : padding).of(axis, excess);
  }
};

class Batch {
 public:
  Batch() = default;
  explicit operator bool() const { return bool(elements); }

  // In batch_reading.cpp. Arrays, tensors, buffers and lists give a null batch if an item differs
  // from the first, or cannot be opened. The general route then finds out how.
  static Batch of_arrays(const nb::tuple& arrays, Opener& opener);
  static Batch of_tensors(const nb::tuple& tensors, bool on_host);
  static Batch of_buffers(const nb::tuple& buffers, nb::handle dtype);
  static Batch of_lists(const nb::tuple& lists);
  static Batch of_views(const nb::tuple& views);
  // Gapless arrays that lie back to back in one vector. `shapes` has a row for each.
  static Batch of_blocks(nb::handle vector, const Size* shapes, Size count, Size rank);
  // Each index of the first axis is an item.
  static Batch of_rows(const Memory& stacked);
  // The stretches of a padded batch where the mask is not zero, packed. Null unless the mask holds
  // bools or integers, for the batch's first two axes. `offsets` gets where each row's begin.
  static Batch of_runs(const Memory& padded, nb::handle mask, nb::object& offsets);
  // The one item `array`.
  static Batch of_one(const Memory& array);

  // For packed items: their parts from each of `starts` up to each of `ends`, as new items.
  Batch slices(nb::handle starts, nb::handle ends) const;
  // Items that lie where these do on `axes`, and have `one` for every element.
  Batch marks(const Memory& one, const Sizes& axes) const;
  Batch part(Size first, Size count) const;
  // As many items with no elements.
  Batch emptied(Size rank) const;
  // The items with their axes in another `order`, and the first `count` of those made one. An item
  // whose strides do not allow that becomes several, in its place.
  Batch flattened(const Sizes& order, Size count) const;

  // Gives each item its starts in a slot.
  void align(const Sizes& slot, const Alignment& alignment);
  // Sets the starts, or the lengths, from an array with a row for each item.
  void place(nb::handle starts);
  void shorten(nb::handle lengths);
  // Keeps just the part of each item that lies in its slot. No start is then above zero, unless the
  // padding `extends` the items: it may copy from all of an axis that it pads.
  void cut(const Sizes& slot, bool extends = false);
  // Puts the items one after another along their first axis.
  void pack();

  Size packed_length() const {
    return items.count && items.rank ? items.packed_end(items.count - 1) : 0;
  }
  // Whether items differ in length on an axis, or one does not start at 0.
  bool is_uneven(Size axis) const;
  bool overlaps(const Memory& out) const;
  // A read-only view, since the memory may be that of a constant, a file or an Arrow column.
  nb::object item(Size index) const;

  // Each with the item to name in an error, or -1.
  using Anchors = std::vector<std::pair<Anchor, Size>>;
  const Anchors& anchors() const;
  void check_in_place() const {
    for (const auto& [anchor, item] : anchors()) anchor.check(item);
  }

  Items items;
  Elements elements;
  bool on_host = true;
  Sizes longest;  // on each axis
  // On the axes after these, every item has the same length, the start 0, and these strides.
  Size ragged_axes = 0;
  Sizes strides;

 private:
  Batch(const Elements& elements, Size count, Size rank, nb::handle owner);
  // For items that all lie in one array.
  Batch(const Memory& array, Size count, Size rank);
  // For items that lie in those of another batch.
  Batch(const Batch& other, Size count, Size rank);
  template <class Open>
  static Batch of_each(const nb::tuple& arrays, Open open);

  Size* row(Size item) { return items.table.data() + item * items.width(); }
  void set(Size item, Size address, const Size* lengths, const Size* strides);
  // Works out `longest`, `ragged_axes` and `strides`. A batch with no items keeps the item shape
  // that it was made with.
  void survey();

  nb::object owner_;                  // keeps the memory alive
  std::shared_ptr<Anchors> anchors_;  // null if it cannot move
  bool owns_each_ = false;            // the owner is a tuple with an array for each item
  std::vector<Size> origins_;  // each item's index in that tuple, if some have become several
};

}  // namespace tilefill
