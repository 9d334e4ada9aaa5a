// Counts and items, with whatever keeps their memory alive and shows that it has not moved.
#pragma once

#include <memory>

#include "python/anchors.h"

namespace tilefill {

struct OwnedCounts {
  nb::object owner;
  Anchor anchor;
  Counts counts;
};

struct ItemAnchor {
  Anchor anchor;
  Size item;  // to name in an error, or -1
};

struct OwnedItems {
  nb::object owner;
  nb::object dtype;
  Items items;
  std::shared_ptr<std::vector<ItemAnchor>> anchors;  // shared with the tables made from this one
  bool on_host = true;

  void check_in_place() const {
    for (const auto& [anchor, item] : *anchors) anchor.check(item);
  }
};

OwnedCounts read_counts(nb::handle values);

}  // namespace tilefill
