#pragma once

#include "isa/kernels.h"

namespace tilefill {

constexpr int kMaxThreads = 256;

struct Work {
  void (*run)(const void* context, Size task) noexcept;
  const void* context;
  Size tasks;
  int threads;       // the caller included
  int worth_waking;  // how many of them the work is long enough to wake from sleep
};

// Runs every task once and returns when all are done. The caller works too, and works alone if
// another caller has the pool or no thread can be started.
void run_in_parallel(const Work& work);

}  // namespace tilefill
