#include "core/pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "core/platform.h"
#include "core/scratch.h"
#include "isa/processor.h"

namespace tilefill {
namespace {

using Clock = std::chrono::steady_clock;

// What different threads write lies this far apart: a cache line of Apple's processors.
constexpr size_t kApart = 128;

// Each thread starts on its own contiguous share, which its cache may still hold, then helps.
struct alignas(kApart) Share {
  std::atomic<Size> next{0};
  Size end = 0;
};

struct alignas(kApart) Worker {
  std::atomic<bool> called{false};
  std::atomic<bool> asleep{false};
  std::mutex mutex;
  std::condition_variable wake;
  Scratch scratch;  // made by the thread that starts this one, which can cope with a failure

  void wait_for_call() {
    const auto deadline = Clock::now() + kSpin;
    while (!called.load(std::memory_order_relaxed) && Clock::now() < deadline) processor::relax();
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

// What the workers have saved the caller lately. On a busy machine, one that loses its core in
// mid-task keeps the caller waiting for milliseconds. Once such losses outweigh the savings, the
// cores count as busy for so long that the next trial's loss does not matter.
class Savings {
 public:
  bool are_lost() const { return Clock::now() < rest_until_.load(std::memory_order_relaxed); }

  void add(Clock::duration saved, Clock::time_point now) {
    balance_ = std::min<Clock::duration>(balance_ + saved, kMostSaved);
    if (balance_.count() >= 0) return;
    rest_until_ = now + std::min<Clock::duration>(kRestFactor * (kTrial - balance_), kLongestRest);
    balance_ = kTrial;
  }

 private:
  // What a new attempt may lose, as it does by waking the workers.
  static constexpr auto kTrial = std::chrono::microseconds(200);
  static constexpr auto kMostSaved = std::chrono::milliseconds(5);
  static constexpr auto kLongestRest = std::chrono::milliseconds(500);
  static constexpr int kRestFactor = 64;

  Clock::duration balance_ = kTrial;
  std::atomic<Clock::time_point> rest_until_{Clock::time_point()};
};

// How long the caller takes for a task. Its slowest is left out, since it may have lost its core
// too.
class Pace {
 public:
  void count_task() {
    const Clock::time_point before = std::exchange(latest_, Clock::now());
    total_ += latest_ - before, longest_ = std::max(longest_, latest_ - before);
    ++tasks_;
  }
  Clock::duration for_tasks(Size tasks) const {
    return tasks_ > 1 ? (total_ - longest_) / (tasks_ - 1) * tasks : total_;
  }

 private:
  Clock::time_point latest_ = Clock::now();
  Clock::duration total_{}, longest_{};
  Size tasks_ = 0;
};

class Pool {
 public:
  const Savings& savings() const { return savings_; }

  bool try_run(const Work& work) {
    if (busy_.exchange(true)) return false;
    start_workers(work.threads - 1);
    const Clock::time_point start = Clock::now();
    threads_ = std::min(work.threads, started_ + 1);
    for (int i = 0; i < threads_; ++i) {
      shares_[i].next = work.tasks * i / threads_;
      shares_[i].end = work.tasks * (i + 1) / threads_;
    }
    work_ = &work;
    for (int i = 1; i < threads_; ++i) workers_[i - 1]->call();
    Pace pace;
    take_tasks(work, 0, [&] { pace.count_task(); });
    // A worker raises inside_ before it reads work_, and both are sequentially consistent: it
    // either sees null or is waited for. One that never got a core is not waited for.
    work_ = nullptr;
    for (int spins = 0; inside_ != 0; ++spins)
      spins < 2000 ? processor::relax() : std::this_thread::yield();
    const Clock::time_point end = Clock::now();
    savings_.add(pace.for_tasks(work.tasks) - (end - start), end);
    busy_ = false;
    return true;
  }

 private:
  void start_workers(int wanted) {
    try {
      for (; started_ < wanted; ++started_) {
        workers_[started_].reset(new Worker);
        std::thread(&Pool::serve, this, started_ + 1).detach();
      }
    } catch (const std::exception&) {
      // Out of threads or memory: those that exist do the work.
    }
  }

  void serve(int thread) {
    use_as_thread_scratch(workers_[thread - 1]->scratch);
    for (;;) {
      workers_[thread - 1]->wait_for_call();
      ++inside_;
      if (const Work* work = work_; work && thread < threads_) take_tasks(*work, thread, [] {});
      --inside_;
    }
  }

  template <class AfterEach>
  void take_tasks(const Work& work, int thread, AfterEach after_each) {
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(thread + i) % threads_];
      for (Size task; (task = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        work.run(work.context, task);
        after_each();
      }
    }
  }

  std::atomic<bool> busy_{false};
  std::atomic<const Work*> work_{nullptr};
  std::atomic<int> inside_{0};
  Savings savings_;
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

bool cores_are_busy() { return pool->savings().are_lost(); }

void run_in_parallel(const Work& work) {
  if (work.threads > 1 && pool->try_run(work)) return;
  for (Size task = 0; task < work.tasks; ++task) work.run(work.context, task);
}

}  // namespace tilefill
