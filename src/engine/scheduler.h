#pragma once

#include <memory>
#include <vector>

#include "engine/draft_policy.h"
#include "engine/sequence.h"
#include "engine/state_store.h"

namespace outrider {

// Continuous batching. Every decoding sequence gets its round, prefill fills the rows that are
// left, and when memory runs out the least urgent sequence goes back to wait.
class Scheduler {
 public:
  Scheduler(StateStore& store, DraftingPolicy& policy, const EngineOptions& options);

  void add(std::unique_ptr<Sequence> sequence);
  // Null if there is none. Its state goes to the prefix cache.
  std::unique_ptr<Sequence> remove(JobId id);
  bool empty() const { return running_.empty() && waiting_.empty(); }

  // Slots are reserved for all of it. Sequences whose constraints are busy are left out. One that
  // can never fit, or that its constraint has ended since, comes back finished and alone.
  std::vector<Work> schedule();
  void report(EngineStatus& status) const;

 private:
  using Queue = std::vector<std::unique_ptr<Sequence>>;  // most urgent first

  static void enqueue(Queue& queue, std::unique_ptr<Sequence> sequence);
  Work next_work(Sequence& sequence, int rows_left) const;
  bool reserve(const Work& work);
  int rows_of(const Work& work) const;
  void preempt_last();
  bool admit_next(int rows_left, std::vector<Work>& plan);
  std::size_t bytes_held() const;

  StateStore& store_;
  DraftingPolicy& policy_;
  int max_rows_;
  std::size_t max_running_;
  Queue running_;
  Queue waiting_;
  EngineStatus totals_;
};

}  // namespace outrider
