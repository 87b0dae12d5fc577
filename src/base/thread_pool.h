#pragma once

#include <memory>

#include "base/function_ref.h"

namespace outrider {

// Runs short parallel loops with about a microsecond of overhead. Workers spin between loops, then
// yield, then sleep. A loop never waits for a worker that has not joined it, so a machine with
// fewer free cores than threads loses little.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // counting the caller's
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  // Calls task(index, thread) for every index below `count`, and returns when all are done.
  // `thread` is below size(), and no two running calls share it. Each thread walks up its own run
  // of adjacent indices, then takes from the end of others'. A single task runs on the caller, at
  // no cost. If tasks throw, the rest still run and one exception is rethrown.
  // One thread calls this at a time, and never from a task.
  void for_each(int count, FunctionRef<void(int index, int thread)> task);

 private:
  class Team;
  int size_;
  std::unique_ptr<Team> team_;
};

}  // namespace outrider
