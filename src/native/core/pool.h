#pragma once

#include <algorithm>
#include <chrono>

#include "isa/kernels.h"

namespace tilefill {

constexpr int kMaxThreads = 256;
// How long an idle worker waits before it sleeps: long enough to bridge the Python between two
// calls, short enough to cost an idle process nothing.
constexpr auto kSpin = std::chrono::microseconds(100);

struct Work {
  void (*run)(const void* context, Size task) noexcept;
  const void* context;
  Size tasks;
  int threads;  // the caller included
};

struct Schedule {
  const Kernels* kernels;
  int threads;
  Size thread_bytes;  // the least work that is worth another thread
  bool stream;

  int threads_for(Size bytes) const {
    return int(std::clamp<Size>(bytes / thread_bytes, 1, threads));
  }
  // Several tasks for each thread, so that one that is late or shares its core holds nobody up.
  Size task_bytes(Size bytes) const {
    constexpr Size kTasksPerThread = 8, kLongestTask = 2 << 20;
    const Size even = bytes / threads_for(bytes) / kTasksPerThread;
    return std::clamp<Size>(std::max(even, thread_bytes / 4), 1, kLongestTask);
  }
};

// True for up to half a second after the workers have cost more time than they saved.
bool cores_are_busy();

// Runs every task once and returns when all are done. The caller works too, and takes whatever a
// late thread has not begun. It works alone if another caller has the pool or no thread can be
// started.
void run_in_parallel(const Work& work);

}  // namespace tilefill
