#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/stopwatch.h"
#include "engine/engine.h"
#include "request/speculation_tally.h"

namespace outrider {

class Histogram {
 public:
  // Buckets end at 1, 2 and 5 times each power of ten from `first` to `last`.
  Histogram(double first, double last);

  void observe(double value);

  const std::vector<double>& bounds() const { return bounds_; }
  const std::vector<std::uint64_t>& counts() const { return counts_; }  // and one past the bounds
  double sum() const { return sum_; }

 private:
  std::vector<double> bounds_;
  std::vector<std::uint64_t> counts_;
  double sum_ = 0;
};

// What the metrics remember of one job between its updates.
struct JobProgress {
  int prompt_tokens = 0;
  int output_tokens = 0;
  Stopwatch since_arrival;
  std::optional<Stopwatch> since_update;
};

// Everything counted of one replica since the server started.
struct Totals {
  EngineStatus engine;
  std::uint64_t cache_budget_bytes = 0;
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t generated_tokens = 0;
  std::map<std::string_view, std::uint64_t> finished{
      {"stop", 0}, {"length", 0}, {"abort", 0}, {"error", 0}};
  SpeculationTally speculation;
  Histogram first_token_seconds{0.001, 1000};
  Histogram inter_token_seconds{0.001, 100};
  Histogram seconds_per_token{0.001, 100};
  Histogram request_seconds{0.01, 10000};
  Histogram queue_seconds{0.001, 10000};
  Histogram prefill_seconds{0.001, 10000};
  Histogram decode_seconds{0.01, 10000};
  Histogram inference_seconds{0.01, 10000};
  Histogram prompt_lengths{1, 1e6};
  Histogram output_lengths{1, 1e6};
  Histogram longest_choices{1, 1e6};
  Histogram step_rows{1, 1e4};
};

// The engine's thread records, and any thread reads.
class Metrics {
 public:
  Metrics(int max_draft_depth, std::uint64_t cache_budget_bytes);

  void record_status(const EngineStatus& status);
  void record_update(JobProgress& job, const JobUpdate& update);
  void record_longest_choice(int tokens);  // once all the choices of a prompt have finished
  void record_aborts(int jobs);

  Totals totals() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace outrider
