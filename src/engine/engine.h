#pragma once

#include <cstdint>
#include <memory>

#include "engine/job.h"
#include "engine/options.h"

namespace outrider {

class Backend;
class Drafter;
class Target;
class TokenSource;

using JobId = std::uint64_t;

// Seconds spent since the engine was made.
struct EngineTimes {
  double total = 0;    // in step()
  double target = 0;   // in the target's forward passes
  double drafter = 0;  // in the drafter's passes, observing included
};

struct EngineStatus {
  int running = 0;
  int waiting = 0;
  double cache_usage = 0;  // the share of state memory that running jobs hold
  // Totals since the engine was made.
  std::uint64_t steps = 0;
  std::uint64_t step_rows = 0;
  std::uint64_t preemptions = 0;
  std::uint64_t prefix_queries = 0;  // in tokens
  std::uint64_t prefix_hits = 0;
  EngineTimes times;
};

// Owns all sequences, and repeats schedule, propose, forward, accept, commit and observe.
// One thread makes every call.
class Engine {
 public:
  // The models and the back end outlive the engine. `drafter` may be null.
  Engine(Backend& backend, const Target& target, const Drafter* drafter,
         const EngineOptions& options);
  ~Engine();

  // Adds a source of drafts beside those that the options name.
  void add_source(std::unique_ptr<TokenSource> source);

  JobId submit(Job job);
  void abort(JobId id);  // no further update is sent; a finished job is ignored
  bool idle() const;
  void step();

  EngineStatus status() const;
  const EngineOptions& options() const;
  int vocabulary_size() const;
  int max_draft_depth() const;  // of any round; 0 for plain decoding

  // Empties the prefix cache and the suffix corpus.
  void forget();

  // While idle: the median seconds of a target pass, with logits, over a chain of `rows` rows that
  // follow `context` tokens.
  double time_rows(int rows, int context, int repeats);

 private:
  struct Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace outrider
