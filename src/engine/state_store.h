#pragma once

#include <memory>
#include <optional>

#include "engine/options.h"
#include "engine/sequence.h"
#include "pairing/drafter.h"
#include "state/memory.h"
#include "state/prefix_cache.h"

namespace outrider {

// Owns the memory and the prefix caches of target and drafter, and keeps the two in step.
class StateStore {
 public:
  StateStore(Backend& backend, const Target& target, const Drafter* drafter,
             const EngineOptions& options);

  SequenceState new_target_state() { return {target_.layout(), memory_}; }
  std::optional<SequenceState> new_drafter_state();

  // Whether the drafter has any use for a sequence of this length.
  bool drafter_covers(int tokens) const { return tokens <= drafter_context_; }
  // Whether the drafter reads taps, and has had all of this sequence's.
  bool drafter_follows(const Sequence& sequence) const;
  // Whether the drafter reads only tokens, and so can catch up with this sequence at any time.
  bool drafter_may_lag(const Sequence& sequence) const {
    return !drafter_reads_taps() && drafter_covers(sequence.size());
  }

  // The length of the prefix that restore() would give it, memory permitting.
  int cached_length(const Sequence& sequence) const;
  // Whether `reader` has yet to read whole pages that `waiting` also begins with. If so, it will
  // save its state at their end, for `waiting` to resume from.
  bool enlist_reader(Sequence& reader, const Sequence& waiting) const;
  // Gives an empty sequence its longest cached prefix, and says where to save more.
  void restore(Sequence& sequence);
  // Makes room for the target to hold `slots`, and for the drafter to observe them.
  [[nodiscard]] bool reserve(Sequence& sequence, int slots);
  // Frees its drafter's state and ends its speculation, for an output that needs the memory.
  static void give_up_drafts(Sequence& sequence);
  void save(const Sequence& sequence);
  void retire(Sequence& sequence);       // leaves it empty
  static void drop(Sequence& sequence);  // the same, and nothing is cached
  void forget();
  // Memory has run out short of the budget: gives back all that no sequence holds.
  void shrink();

  const StateMemory& memory() const { return memory_; }
  // What it will hold once its prefill is done.
  std::size_t bytes_needed(const Sequence& sequence) const;
  static std::size_t bytes_held(const Sequence& sequence);

 private:
  bool evict();
  bool drafter_reads_taps() const { return drafter_ && !drafter_->needs().taps.empty(); }

  const Target& target_;
  const Drafter* drafter_;
  int drafter_context_;
  int max_step_rows_;
  StateMemory memory_;
  UseClock clock_;
  std::unique_ptr<PrefixCache> target_cache_;  // null without prefix caching
  std::unique_ptr<PrefixCache> drafter_cache_;
};

}  // namespace outrider
