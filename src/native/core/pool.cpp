#include "core/pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "core/platform.h"
#include "core/scratch.h"

namespace tilefill {
namespace {

using Clock = std::chrono::steady_clock;

// Each thread starts on its own contiguous share, which its cache may still hold, then helps.
struct alignas(kCacheLine) Share {
  std::atomic<Size> next{0};
  Size end = 0;
};

struct alignas(kCacheLine) Worker {
  std::atomic<bool> called{false};
  std::atomic<bool> asleep{false};
  std::mutex mutex;
  std::condition_variable wake;

  void wait_for_call() {
    const auto deadline = Clock::now() + kSpin;
    while (!called.load(std::memory_order_relaxed) && Clock::now() < deadline) platform::relax();
    if (!called) {
      std::unique_lock lock(mutex);
      asleep = true;
      wake.wait(lock, [this] { return called.load(); });
      asleep = false;
    }
    called = false;
  }

  void call() {
    called = true;
    if (!asleep) return;
    {
      std::lock_guard lock(mutex);
    }  // the worker is now inside wait(), or past it
    wake.notify_one();
  }
};

class Pool {
 public:
  bool try_run(const Work& work) {
    if (busy_.exchange(true)) return false;
    start_workers(work.threads - 1);
    threads_ = std::min(work.threads, started_ + 1);
    for (int i = 0; i < threads_; ++i) {
      shares_[i].next = work.tasks * i / threads_;
      shares_[i].end = work.tasks * (i + 1) / threads_;
    }
    work_ = &work;
    for (int i = 1; i < threads_; ++i) workers_[i - 1]->call();
    take_tasks(work, 0);
    // A worker raises inside_ before it reads work_, and both are sequentially consistent: it
    // either sees null or is waited for. One that never got a core is not waited for.
    work_ = nullptr;
    for (int spins = 0; inside_ != 0; ++spins)
      spins < 2000 ? platform::relax() : std::this_thread::yield();
    busy_ = false;
    return true;
  }

 private:
  void start_workers(int wanted) {
    try {
      for (; started_ < wanted; ++started_) {
        workers_[started_] = std::make_unique<Worker>();
        std::thread(&Pool::serve, this, started_ + 1).detach();
      }
    } catch (const std::exception&) {
      // Out of threads or memory: those that exist do the work.
    }
  }

  void serve(int thread) {
    Scratch scratch;
    use_as_thread_scratch(scratch);
    for (;;) {
      workers_[thread - 1]->wait_for_call();
      ++inside_;
      if (const Work* work = work_; work && thread < threads_) take_tasks(*work, thread);
      --inside_;
    }
  }

  void take_tasks(const Work& work, int thread) {
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(thread + i) % threads_];
      for (Size task; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        work.run(work.context, task);
      }
    }
  }

  std::atomic<bool> busy_{false};
  std::atomic<const Work*> work_{nullptr};
  std::atomic<int> inside_{0};
  int threads_ = 0;
  int started_ = 0;
  Share shares_[kMaxThreads];
  std::unique_ptr<Worker> workers_[kMaxThreads];
};

// Never freed: workers outlive static destructors. A forked child has the pool's state without its
// threads, so it starts a new one.
Pool* pool = [] {
  platform::at_fork(nullptr, nullptr, [] { new (pool) Pool; });
  return new Pool;
}();

}  // namespace

void run_in_parallel(const Work& work) {
  if (work.threads > 1 && pool->try_run(work)) return;
  for (Size task = 0; task < work.tasks; ++task) work.run(work.context, task);
}

}  // namespace tilefill
