#include "engine/prefill_pace.h"

#include <algorithm>
#include <ranges>

namespace outrider {
namespace {

// A chunk's length, in plain steps at a short context.
constexpr double kChunkSteps = 6;
// Each chunk reads the weights and the keys again. Where that is dear, as with many experts or a
// long context, a chunk takes at least this many times as long as the reading.
constexpr double kLeastReadings = 3;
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
  const double plain = cost_.seconds({.rows = 1});
  const double steps =
      is_shared ? std::max(kChunkSteps, kLeastReadings * sparsity_) : kChunkSteps * sparsity_;
  // However many decode, prompts get half of the time.
  const double limit = std::max({kUnnoticedSeconds, steps * plain, kLeastReadings * seconds({}, 1),
                                 2 * seconds(decoding, 0)});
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
