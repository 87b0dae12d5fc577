#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/stopwatch.h"
#include "engine/replay.h"
#include "engine/scheduler.h"
#include "engine/sizing.h"
#include "engine/step_runner.h"
#include "engine/timing.h"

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
  Loop(Backend& backend, const Target& model, const Drafter* drafter, const EngineOptions& settings,
       Journal* shared)
      : journal(shared ? *shared : lone_journal),
        number(journal.next_engine_number()),
        target(model),
        options(settings),
        store(backend, target, drafter, options),
        sources(drafter, store, options, journal),
        policy(make_policy(sources, store, options.speculation)),
        scheduler(store, *policy, options),
        scratch(backend),
        runner(scratch, target, store, sources, *policy, options.max_step_rows),
        timer(scratch, target, store, options.max_step_rows) {}

  // Has the followers make the same call.
  template <class... Arguments>
  void order(Order order, Arguments... arguments) {
    if (journal.leads()) journal(order, number, arguments...);
  }

  // Does work that other ranks do at the same time, and cannot finish without this one.
  void together(FunctionRef<void()> work) {
    if (journal.link() == nullptr) return work();
    try {
      work();
    } catch (const std::exception& error) {
      journal.link()->abandon(error.what());
    }
    if (scheduler.empty()) journal.flush();
  }

  void step();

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

  Journal lone_journal;
  Journal& journal;
  int number;
  const Target& target;
  EngineOptions options;
  StateStore store;
  DraftSources sources;
  std::unique_ptr<DraftingPolicy> policy;
  Scheduler scheduler;
  Scratch scratch;
  StepRunner runner;
  RowTimer timer;
  JobId last_id = 0;
  EngineStatus totals;
};

Engine::Engine(Backend& backend, const Target& target, const Drafter* drafter,
               const EngineOptions& options, Journal* journal)
    : loop_(std::make_unique<Loop>(backend, target, drafter, options, journal)) {
  loop_->order(Order::kOpen, drafter != nullptr, options);
}

Engine::~Engine() {
  loop_->order(Order::kClose);
  if (std::uncaught_exceptions() == 0) loop_->journal.flush();
}

void Engine::on_lost_rank(LossHandler handler) {
  if (RankLink* link = loop_->journal.link()) link->on_loss(std::move(handler));
}

void Engine::add_source(std::unique_ptr<TokenSource> source) {
  OUTRIDER_ASSERT(loop_->journal.link() == nullptr);
  loop_->sources.add(std::move(source));
}

JobId Engine::submit(Job job) {
  const int room = options().max_context - static_cast<int>(job.prompt.size());
  OUTRIDER_ASSERT(!job.prompt.empty() && room > 0 && job.max_tokens >= 0);
  job.max_tokens = std::min(job.max_tokens, room);
  loop_->order(Order::kSubmit);
  if (loop_->journal.leads()) share_job(loop_->journal, job);
  loop_->timer.free_context();
  loop_->scheduler.add(std::make_unique<Sequence>(
      ++loop_->last_id, std::move(job), vocabulary_size(), loop_->store.new_target_state(),
      loop_->store.new_drafter_state()));
  return loop_->last_id;
}

void Engine::abort(JobId id) {
  loop_->order(Order::kAbort, id);
  loop_->remove(id);
}

bool Engine::idle() const { return loop_->scheduler.empty(); }

void Engine::step() {
  loop_->order(Order::kStep);
  loop_->together([&] { loop_->step(); });
}

void Engine::Loop::step() {
  const Stopwatch watch;
  std::vector<Work> plan = scheduler.schedule();
  if (plan.empty()) {
    const bool constraints_are_busy = !scheduler.empty() && !journal.follows();
    if (constraints_are_busy) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } else if (!plan.front().sequence->finish) {
    totals.step_rows += runner.run(plan);
    ++totals.steps;
  }
  for (const Work& work : plan) deliver(*work.sequence);
  totals.times.total += watch.seconds();
}

EngineStatus Engine::status() const {
  EngineStatus status = loop_->totals;
  loop_->scheduler.report(status);
  if (const RankLink* link = loop_->journal.link()) status.traffic = link->traffic();
  status.times.target = loop_->runner.target_seconds();
  status.times.drafter = loop_->sources.drafter_seconds();
  return status;
}

const EngineOptions& Engine::options() const { return loop_->options; }

int Engine::vocabulary_size() const { return loop_->target.parts().vocabulary; }

int Engine::max_draft_depth() const { return loop_->policy->max_depth(); }

void Engine::forget() {
  loop_->order(Order::kForget);
  loop_->store.forget();
  loop_->sources.forget();
}

double Engine::time_rows(int rows, int context, int repeats) {
  loop_->order(Order::kTimeRows, rows, context, repeats);
  loop_->journal.flush();
  double seconds = 0;
  loop_->together([&] { seconds = loop_->timer.median_seconds(rows, context, repeats); });
  return seconds;
}

}  // namespace outrider
