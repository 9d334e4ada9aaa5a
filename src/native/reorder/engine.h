// Writes boxes in any layout on one thread, with or without a conversion. A box is cut into tiles
// that fit the cache. A Mover puts each in order, and a Converter may then finish it.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "convert/converter.h"
#include "core/report.h"
#include "reorder/mover.h"

namespace tilefill {

class Engine {
 public:
  struct Setting {
    const Kernels& kernels;
    const std::optional<Conversion>& conversion;
    Size unit;         // of the source
    Size total_bytes;  // that the whole call writes
    bool stream;
    // These two may be null.
    std::atomic<bool>* overflowed;  // is set when the Engine ends, if a conversion raised that flag
    Report* report;
  };

  // An Engine is too large for a small stack, so each thread's scratch has room for one at a time.
  struct End {
    void operator()(Engine* engine) const { engine->~Engine(); }
  };
  using Owner = std::unique_ptr<Engine, End>;
  static Owner start(const Setting& setting);

  // What was chosen for one box serves those after it, while they have its shape.
  void write(const Box& box, const Places& at);
  // Null without a conversion.
  const Converter* converter() const { return converter_ ? &*converter_ : nullptr; }

 private:
  explicit Engine(const Setting& setting);
  ~Engine();
  void prepare(Box box);
  bool wants_stage(const Box& tile) const;
  bool has_long_runs(const Box& tile) const;
  Box moved(const Box& tile) const;
  void prepare_movers(const Box& box, const Box& small_tile);
  double prepare_two_moves(const Box& tile, Size box_bytes);
  std::string describe() const;

  const Setting setting_;
  Mover mover_;
  Mover spreader_;  // where one move would be slow, this one comes first
  std::optional<Converter> converter_;

  Box box_;
  Extent source_extent_;
  Box tile_;
  Size unit_;  // of the tile
  Grid tiles_;
  Byte* spread_;  // where `spreader_` writes, or null if it is not needed
  Byte* stage_;   // where `mover_` writes, or null if that is the output
};

}  // namespace tilefill
