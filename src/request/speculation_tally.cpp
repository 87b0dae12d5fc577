#include "request/speculation_tally.h"

namespace outrider {

void SpeculationTally::add(const Round& round) {
  ++rounds;
  drafted += round.drafted;
  accepted += round.accepted;
  if (verified_at.size() < round.depth) {
    verified_at.resize(round.depth);
    accepted_at.resize(round.depth);
  }
  for (int position = 0; position < round.depth; ++position) {
    ++verified_at[position];
    accepted_at[position] += position < round.accepted;
  }
}

void SpeculationTally::add(std::span<const Round> more) {
  for (const Round& round : more) add(round);
}

double SpeculationTally::tokens_per_round() const {
  return rounds == 0 ? 1 : 1 + static_cast<double>(accepted) / rounds;
}

double SpeculationTally::acceptance_rate() const {
  return drafted == 0 ? 0 : static_cast<double>(accepted) / drafted;
}

}  // namespace outrider
