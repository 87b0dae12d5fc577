#include "engine/precedence.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace outrider {

Precedence::Precedence(const SequenceList& running, const SequenceList& waiting, std::size_t seats,
                       double seconds_per_level)
    : half_of_seats_(static_cast<int>((seats + 1) / 2)),
      seconds_per_level_(seconds_per_level),
      best_priority_(std::numeric_limits<int>::max()) {
  for (const SequenceList* list : {&running, &waiting}) {
    for (const Sequence& each : *list) {
      best_priority_ = std::min(best_priority_, each.job.priority);
      requests_[each.job.request].rows_to_read += std::max(each.rows_to_read(), 0);
    }
  }
  for (const Sequence& each : running) count_as_running(each);
}

void Precedence::count_as_running(const Sequence& sequence) {
  if (sequence.job.request == 0) return;
  std::vector<JobId>& running = requests_.at(sequence.job.request).running;
  running.insert(std::ranges::lower_bound(running, sequence.id), sequence.id);
}

Standing Precedence::of(const Sequence& sequence) const {
  const std::vector<JobId>& running = requests_.at(sequence.job.request).running;
  const auto place =
      sequence.is_running ? std::ranges::lower_bound(running, sequence.id) : running.end();
  const auto siblings = static_cast<int>(place - running.begin());
  return {siblings >= half_of_seats_, level_of(sequence), siblings};
}

// Waiting lifts a sequence to the most urgent level and no further, or else every old long prompt
// would come before a new short one.
std::int64_t Precedence::level_of(const Sequence& sequence) const {
  const double aged = sequence.job.priority - std::floor(sequence.passed_over / seconds_per_level_);
  return static_cast<std::int64_t>(std::max<double>(aged, best_priority_));
}

std::int64_t Precedence::rows_of_request(const Sequence& sequence) const {
  const std::uint64_t request = sequence.job.request;
  return request == 0 ? sequence.rows_to_read() : requests_.at(request).rows_to_read;
}

}  // namespace outrider
