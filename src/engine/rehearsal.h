#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "engine/script.h"
#include "pairing/drafter.h"

namespace outrider {

// Tries drafters on text that is known already. The target reads it once and its states are kept,
// so a drafter costs only its own passes, and all of them draft at the same places.
class Rehearsal {
 public:
  // `taps` has every one that a drafter will read. The arguments outlive it.
  Rehearsal(Backend& backend, const Target& target, std::span<const Script> scripts,
            std::span<const Tap> taps);

  // How much of the drafter's greedy chain of `depth` is right, for each round of each script.
  // `on_rounds` hears of each number of rounds that are done.
  std::vector<std::uint8_t> count_accepted(const Drafter& drafter, int depth,
                                           FunctionRef<void(std::size_t)> on_rounds);

 private:
  // A script, as far as one drafter has got with it.
  struct Reader {
    std::size_t script;
    SequenceState state;
    std::size_t first_result;
    int known = 0;
  };

  void record_states(const Script& script);
  int column_of(Tap tap) const;
  void observe(const Drafter& drafter, std::span<Reader* const> readers);
  std::vector<int> run_round(const Drafter& drafter, int depth, std::span<Reader* const> readers);

  const Target& target_;
  std::span<const Script> scripts_;
  std::span<const Tap> taps_;
  StateMemory memory_;
  Scratch scratch_;
  Scratch kept_;
  std::vector<Matrix> states_;  // of each script: [tokens, the taps side by side]
};

// Whether they are the same state.
inline bool same_tap(Tap a, Tap b) { return a.boundary == b.boundary && a.view == b.view; }

}  // namespace outrider
