#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/scheduler.h"
#include "engine/sizing.h"
#include "engine/step_runner.h"

namespace outrider {
namespace {

std::unique_ptr<DraftingPolicy> make_policy(DraftSources& sources, StateStore& store,
                                            const SpeculationOptions& options) {
  const Drafter* drafter = sources.drafter();
  if (options.policy == DraftPolicy::kChain) {
    const bool drafts = !sources.empty() || options.draft_tokens;
    return make_chain_policy(sources, store, drafts ? chain_length(options, drafter) : 0);
  }
  constexpr int kDeepestUseful = 24;
  const int trained = drafter ? drafter->needs().trained_depth : 0;
  return make_auto_policy(sources, store,
                          std::min(trained, options.draft_tokens.value_or(kDeepestUseful)));
}

JobSummary summarize(const Sequence& sequence) {
  const double admitted = sequence.admitted_at.value_or(0);
  const double first = std::max(sequence.first_token_at, admitted);
  return {*sequence.finish,       sequence.error,
          sequence.cached_tokens, admitted,
          first - admitted,       sequence.output_size() > 1 ? sequence.age.seconds() - first : 0};
}

}  // namespace

struct Engine::Loop {
  Loop(Backend& backend, const Target& model, const Drafter* drafter, const EngineOptions& settings)
      : target(model),
        options(settings),
        store(backend, target, drafter, options),
        sources(backend, drafter, store, options),
        policy(make_policy(sources, store, options.speculation)),
        scheduler(store, *policy, options),
        runner(backend, target, store, sources, *policy, options.max_step_rows) {}

  void deliver(Sequence& sequence) {
    if (sequence.update.tokens.empty() && !sequence.finish) return;
    JobUpdate update = std::exchange(sequence.update, {});
    std::unique_ptr<Sequence> finished;
    if (sequence.finish) {
      update.summary = summarize(sequence);
      finished = remove(sequence.id);
    }
    if (sequence.job.on_update) sequence.job.on_update(std::move(update));
  }

  std::unique_ptr<Sequence> remove(JobId id) {
    std::unique_ptr<Sequence> sequence = scheduler.remove(id);
    if (sequence) sources.finish(*sequence);
    return sequence;
  }

  const Target& target;
  EngineOptions options;
  StateStore store;
  DraftSources sources;
  std::unique_ptr<DraftingPolicy> policy;
  Scheduler scheduler;
  StepRunner runner;
  std::optional<SequenceState> timing_context;  // kept from one time_rows() to the next
  JobId last_id = 0;
  EngineStatus totals;
};

Engine::Engine(Backend& backend, const Target& target, const Drafter* drafter,
               const EngineOptions& options)
    : loop_(std::make_unique<Loop>(backend, target, drafter, options)) {}

Engine::~Engine() = default;

void Engine::add_source(std::unique_ptr<TokenSource> source) {
  loop_->sources.add(std::move(source));
}

JobId Engine::submit(Job job) {
  const int room = options().max_context - static_cast<int>(job.prompt.size());
  OUTRIDER_ASSERT(!job.prompt.empty() && room > 0 && job.max_tokens >= 0);
  job.max_tokens = std::min(job.max_tokens, room);
  loop_->timing_context.reset();
  loop_->scheduler.add(std::make_unique<Sequence>(
      ++loop_->last_id, std::move(job), vocabulary_size(), loop_->store.new_target_state(),
      loop_->store.new_drafter_state()));
  return loop_->last_id;
}

void Engine::abort(JobId id) { loop_->remove(id); }

bool Engine::idle() const { return loop_->scheduler.empty(); }

void Engine::step() {
  const Stopwatch watch;
  std::vector<Work> plan = loop_->scheduler.schedule();
  if (plan.empty()) {
    if (!idle()) std::this_thread::sleep_for(std::chrono::milliseconds(1));  // constraints are busy
  } else if (!plan.front().sequence->finish) {
    loop_->totals.step_rows += loop_->runner.run(plan);
    ++loop_->totals.steps;
  }
  for (const Work& work : plan) loop_->deliver(*work.sequence);
  loop_->totals.times.total += watch.seconds();
}

EngineStatus Engine::status() const {
  EngineStatus status = loop_->totals;
  loop_->scheduler.report(status);
  status.times.target = loop_->runner.target_seconds();
  status.times.drafter = loop_->sources.drafter_seconds();
  return status;
}

const EngineOptions& Engine::options() const { return loop_->options; }

int Engine::vocabulary_size() const { return loop_->target.parts().vocabulary; }

int Engine::max_draft_depth() const { return loop_->policy->max_depth(); }

void Engine::forget() {
  loop_->store.forget();
  loop_->sources.forget();
}

double Engine::time_rows(int rows, int context, int repeats) {
  std::optional<SequenceState>& state = loop_->timing_context;
  if (!state || state->length() > context) state = loop_->store.new_target_state();
  const auto run = [&](int count, bool keep) {
    if (!state->reserve(state->length() + count)) {
      fail("{} tokens do not fit the cache; raise --kv-cache-memory", context + rows);
    }
    loop_->runner.run_filler(*state, count, keep);
  };
  while (state->length() < context) {
    run(std::min(context - state->length(), options().max_step_rows), true);
  }
  std::vector<double> seconds;
  for (int i = 0; i < repeats; ++i) {
    const Stopwatch watch;
    run(rows, false);
    seconds.push_back(watch.seconds());
  }
  std::ranges::sort(seconds);
  return seconds[(seconds.size() - 1) / 2];
}

}  // namespace outrider
