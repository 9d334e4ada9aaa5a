// Each thread's working memory. It is not on the stack, since a caller's may be as small as 32 KiB.
#pragma once

#include "isa/kernels.h"

namespace tilefill {

class Report;

struct alignas(kCacheLine) Scratch {
  static constexpr Size kStageBytes = 8192;
  // The most that a tile which passes through here may be cut for. It can come out half as large
  // again; see shrink_to_tile.
  static constexpr Size kTileBytes = 32768;
  static constexpr Size kLongestSide = 512;
  using Offsets = Size[2][kLongestSide];  // of a transposition's rows and columns

  Report* report = nullptr;  // while this thread's call is being explained

  alignas(kCacheLine) Offsets offsets[2];
  Byte engine[kStageBytes];                  // the thread's one Engine, while there is one
  Byte factors[3][kStageBytes];              // a conversion's scales, means and deviations
  Byte lines[kStageBytes + 2 * kCacheLine];  // short rows, before they are streamed
  Byte constants[kStageBytes / 2];           // the padding of a shuffle table
  Byte numbers[2][kStageBytes];              // between the passes of a conversion
  // A tile in order, before it is converted or streamed. One that is moved twice is half the size,
  // and waits in the upper half between its moves. Last, so that a sanitizer sees an overrun.
  Byte tile[kTileBytes * 3 / 2];
};

// The first call on a thread may throw std::bad_alloc.
Scratch& thread_scratch();
// For a thread of our own, which must not fail.
void use_as_thread_scratch(Scratch& scratch);

}  // namespace tilefill
