#include "engine/prefill_pace.h"

#include <algorithm>
#include <ranges>

namespace outrider {
namespace {

// A chunk's length in plain steps. Each chunk reads the weights again, which is its overhead.
constexpr double kChunkSteps = 7;
// Beside others, a sparse model's chunk is cut until reading all its experts is this part of it.
constexpr double kMostOverhead = 1.0 / 3;
constexpr double kUnnoticedSeconds = 0.05;
constexpr int kRowsToTry = 16;

}  // namespace

int PrefillPace::rows(const Load& decoding, int context, bool is_shared) const {
  if (!is_paced_) return max_rows_;
  if (!cost_.is_ready()) return 1;  // to time a plain step
  const auto seconds = [&](Load load, int rows) {
    load.add(rows, context);
    return cost_.seconds(load);
  };
  const double steps =
      is_shared ? std::max(kChunkSteps, sparsity_ / kMostOverhead) : kChunkSteps * sparsity_;
  // However many decode, prompts get half of the time.
  const double limit =
      std::max({kUnnoticedSeconds, steps * seconds({}, 1), 2 * seconds(decoding, 0)});
  // The model is a guess far beyond what it has seen.
  const int most =
      std::min(max_rows_, std::max(kRowsToTry, 2 * static_cast<int>(most_rows_timed_)));
  const auto counts = std::views::iota(1, most + 1);
  const auto fitting = std::ranges::partition_point(
      counts, [&](int rows) { return seconds(decoding, rows) <= limit; });
  return std::max(static_cast<int>(fitting - counts.begin()), 1);
}

void PrefillPace::learn(const Load& load, double seconds) {
  cost_.learn(load, seconds);
  most_rows_timed_ = std::max(most_rows_timed_, load.rows);
}

}  // namespace outrider
