// Moves the bytes of a tile, with the inner kernel that costs least for its shape.
#pragma once

#include <string>

#include "core/scratch.h"
#include "reorder/box.h"

namespace tilefill {

// With the row kernel alone, for what needs no choice: padding, factors and small boxes.
void move_rows(const Kernels& kernels, Box box, Size unit, Byte* out, const Byte* source,
               bool stream = false);

class Mover {
 public:
  // Each thread's scratch has offsets for two, which are numbered.
  Mover(const Kernels& kernels, int number) : kernels_(kernels), number_(number) {}

  // From here on, `move` takes tiles of this shape, whose axes are joined. They add up to
  // `box_bytes`, which must pay for any table. Returns rough cycles for each byte.
  double prepare(Box tile, Size unit, Size box_bytes, bool stream);
  void move(Byte* out, const Byte* source, Bounds bounds, Ahead ahead);
  std::string describe() const;

 private:
  enum class Kernel { Rows, Shuffle, Turn };

  double cost_of_rows(const Box& tile) const;
  bool prepare_shuffle(const Box& tile, Size vector_bytes, double& cost);
  void turn(const Places& at, Ahead ahead) const;

  const Kernels& kernels_;
  const int number_;
  Size unit_, box_bytes_;
  bool stream_;
  Kernel kernel_;
  Grid calls_;   // the axes that the kernel does not take
  Ahead first_;  // from a tile's places to those of the first call
  Block block_;
  Shuffle shuffle_;
  Turn turn_;
  Size rows_at_once_;
};

}  // namespace tilefill
