#include "engine/precedence.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace outrider {

Precedence::Precedence(const SequenceList& running, const SequenceList& waiting,
                       double seconds_per_level)
    : seconds_per_level_(seconds_per_level), best_priority_(std::numeric_limits<int>::max()) {
  for (const SequenceList* list : {&running, &waiting}) {
    for (const Sequence& each : *list) best_priority_ = std::min(best_priority_, each.job.priority);
  }
  for (const Sequence& each : running) {
    if (each.job.request != 0 && each.is_decoding()) ++decoding_by_request_[each.job.request];
  }
}

// Waiting lifts a sequence to the most urgent level and no further, or else every old long prompt
// would come before a new short one.
Standing Precedence::of(const Sequence& sequence) const {
  const double aged = sequence.job.priority - std::floor(sequence.passed_over / seconds_per_level_);
  const auto decoding = decoding_by_request_.find(sequence.job.request);
  const bool counts_itself = sequence.is_decoding();
  return {static_cast<std::int64_t>(std::max<double>(aged, best_priority_)),
          decoding == decoding_by_request_.end() ? 0 : decoding->second - counts_itself};
}

}  // namespace outrider
