#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/job.h"

namespace outrider {

// Sums over rounds of speculation.
struct SpeculationTally {
  std::uint64_t rounds = 0;
  std::uint64_t drafted = 0;
  std::uint64_t accepted = 0;
  // By position in the draft, from 0: the rounds that verified a token there, and that kept one.
  // Both are as long as the deepest draft.
  std::vector<std::uint64_t> verified_at;
  std::vector<std::uint64_t> accepted_at;

  void add(const Round& round);
  void add(std::span<const Round> more);

  double tokens_per_round() const;  // 1 + accepted / rounds
  double acceptance_rate() const;   // accepted / drafted
};

}  // namespace outrider
