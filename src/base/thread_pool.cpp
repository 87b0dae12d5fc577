#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"

namespace outrider {
namespace {

using Task = FunctionRef<void(int, int)>;

constexpr int kSpinsBeforeYielding = 2000;
constexpr double kSecondsBeforeSleeping = 0.002;
constexpr int kCacheLinePair = 128;  // processors fetch lines in pairs

// One turn of a waiting loop. Returns whether it gave the core away.
bool wait_a_moment(int& spins) {
  if (spins >= kSpinsBeforeYielding) {
    std::this_thread::yield();
    return true;
  }
  ++spins;
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
  return false;
}

// The indices that are left to one thread.
class Run {
 public:
  void assign(std::uint64_t first, std::uint64_t end) {
    bounds_.store(end << 32 | first, std::memory_order_relaxed);
  }

  std::optional<int> take(bool from_end) {
    std::uint64_t bounds = bounds_.load(std::memory_order_relaxed);
    while (true) {
      const auto first = static_cast<int>(bounds & 0xffffffff);
      const auto end = static_cast<int>(bounds >> 32);
      if (first == end) return std::nullopt;
      const std::uint64_t rest = from_end ? bounds - (std::uint64_t{1} << 32) : bounds + 1;
      if (bounds_.compare_exchange_weak(bounds, rest, std::memory_order_relaxed)) {
        return from_end ? end - 1 : first;
      }
    }
  }

 private:
  std::atomic<std::uint64_t> bounds_ = 0;
};

}  // namespace

class ThreadPool::Team {
 public:
  explicit Team(int threads) : members_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads ({}); lower --threads", threads, error.what());
    }
  }

  ~Team() { stop(); }

  void run(int count, Task task) {
    const int sharers = std::min<int>(count, members_.size());
    for (std::int64_t thread = 0; thread < sharers; ++thread) {
      members_[thread].run.assign(count * thread / sharers, count * (thread + 1) / sharers);
    }
    task_ = task;
    sharers_ = sharers;
    open_loop_ = ++loops_;
    if (sleepers_ > 0) wake_sleepers();
    work(0);
    // A worker raises `working` and then checks that the loop is open; this does the reverse.
    open_loop_ = kNone;
    int spins = 0;
    for (const Member& member : members_) {
      while (member.working) wait_a_moment(spins);
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  static constexpr std::uint64_t kNone = 0;
  static constexpr std::uint64_t kStop = ~kNone;

  struct alignas(kCacheLinePair) Member {
    Run run;
    std::atomic<bool> working = false;
  };

  void work(int thread) {
    if (thread >= sharers_) return;
    for (int distance = 0; distance < sharers_; ++distance) {
      Run& run = members_[(thread + distance) % sharers_].run;
      while (const std::optional<int> index = run.take(distance > 0)) {
        try {
          (*task_)(*index, thread);
        } catch (...) {
          const std::lock_guard lock(mutex_);
          failure_ = std::current_exception();
        }
      }
    }
  }

  void serve(int thread) {
    for (std::uint64_t loop = kNone; (loop = await_loop_after(loop)) != kStop;) {
      members_[thread].working = true;
      if (open_loop_ == loop) work(thread);
      members_[thread].working.store(false, std::memory_order_release);
    }
  }

  std::uint64_t await_loop_after(std::uint64_t last) {
    Stopwatch idle;
    for (int spins = 0;;) {
      const std::uint64_t loop = open_loop_;
      if (loop != kNone && loop != last) return loop;
      if (wait_a_moment(spins) && idle.seconds() > kSecondsBeforeSleeping) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (open_loop_ == loop) wake_.wait(lock);
        --sleepers_;
        idle = {};
      }
    }
  }

  void wake_sleepers() {
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void stop() {
    open_loop_ = kStop;
    wake_sleepers();
    for (std::thread& worker : workers_) worker.join();
  }

  // What a worker needs to join a loop lies in one cache line.
  alignas(kCacheLinePair) std::atomic<std::uint64_t> open_loop_ = kNone;
  std::optional<Task> task_;
  int sharers_ = 0;
  std::vector<Member> members_;

  alignas(kCacheLinePair) std::uint64_t loops_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads)
    : size_(std::max(threads, 1)), team_(std::make_unique<Team>(size_)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::for_each(int count, Task task) {
  if (count == 1) {
    task(0, 0);
  } else if (count > 1) {
    team_->run(count, task);
  }
}

}  // namespace outrider
