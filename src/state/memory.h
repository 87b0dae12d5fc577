#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <vector>

#include "ops/backend.h"

namespace outrider {

// The budget that all pages and recurrent state come out of. Memory is taken from the back end only
// as it is needed. A block returns here when its last holder, a sequence or a cache, lets it go.
class StateMemory {
 public:
  // `evict` drops one cached thing, and says whether there was any.
  StateMemory(Backend& backend, std::size_t budget, std::function<bool()> evict);
  StateMemory(const StateMemory&) = delete;
  StateMemory& operator=(const StateMemory&) = delete;

  // A block with any contents, which must not outlive this. Null if eviction cannot make room.
  Buffer take(std::size_t bytes);
  // For when the back end has less to give than the budget: returns the spare blocks to it, and
  // from then on evicts before as much is held again.
  void shrink();

  Backend& backend() const { return backend_; }
  std::size_t budget() const { return budget_; }
  std::size_t bytes_in_use() const { return in_use_; }

 private:
  struct Blocks {  // of one size
    std::size_t count = 0;
    std::vector<Buffer> spare;  // has room for all, so that letting one go cannot fail
  };

  void release_spares(std::size_t most_allocated);
  Buffer reuse_or_allocate(std::size_t bytes);

  Backend& backend_;
  std::size_t budget_;
  std::size_t eviction_limit_;  // at most the budget
  std::function<bool()> evict_;
  std::size_t in_use_ = 0;
  std::size_t allocated_ = 0;
  std::map<std::size_t, Blocks> blocks_by_size_;
};

}  // namespace outrider
