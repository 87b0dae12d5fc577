#include "server/engine_thread.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "server/api_error.h"

namespace outrider {

// The jobs of one ticket. The ticket's last act is to hand this to the engine's thread, so it
// outlives them.
struct EngineThread::Batch {
  struct Flight {
    std::optional<JobId> id;  // while the engine has the job
    JobProgress progress;
  };

  std::vector<Job> jobs;        // until they start
  std::vector<Flight> flights;  // the engine thread's
  std::vector<ChoiceUpdate> updates;
  std::condition_variable_any updated;
};

EngineThread::Ticket::Ticket(EngineThread& engine, std::vector<Job> jobs)
    : engine_(engine), batch_(std::make_shared<Batch>()) {
  const int count = static_cast<int>(jobs.size());
  for (const Job& job : jobs) {
    batch_->flights.push_back({.progress = {.prompt_tokens = static_cast<int>(job.prompt.size())}});
  }
  batch_->jobs = std::move(jobs);

  const std::lock_guard lock(engine_.mutex_);
  if (!engine_.alive_) throw ApiError(503, "the engine has failed; restart the server");
  if (engine_.unfinished_ > 0 && engine_.unfinished_ + count > engine_.capacity_) {
    throw ApiError(503, "the server's queue is full; try again shortly");
  }
  engine_.unfinished_ += count;
  engine_.claimed_.insert(batch_.get());
  engine_.to_start_.push_back(batch_);
  engine_.orders_came_.notify_one();
}

EngineThread::Ticket::~Ticket() {
  const std::lock_guard lock(engine_.mutex_);
  engine_.claimed_.erase(batch_.get());
  engine_.to_abort_.push_back(std::move(batch_));
  engine_.orders_came_.notify_one();
}

std::vector<ChoiceUpdate> EngineThread::Ticket::wait(const std::stop_token& stop, double seconds) {
  constexpr double kLongest = 3600;
  std::unique_lock lock(engine_.mutex_);
  batch_->updated.wait_for(lock, stop, std::chrono::duration<double>(std::min(seconds, kLongest)),
                           [&] { return !batch_->updates.empty() || !engine_.alive_; });
  if (!engine_.alive_ && batch_->updates.empty()) {
    throw ApiError(500, "the engine has failed; the server's log has the cause");
  }
  return std::exchange(batch_->updates, {});
}

EngineThread::EngineThread(Engine& engine, int capacity)
    : engine_(engine),
      capacity_(capacity),
      max_draft_depth_(engine.max_draft_depth()),
      metrics_(max_draft_depth_),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  engine_.on_lost_rank([this] { fail_all(); });
}

EngineThread::~EngineThread() { engine_.on_lost_rank({}); }

bool EngineThread::is_alive() const {
  const std::lock_guard lock(mutex_);
  return alive_;
}

void EngineThread::run(const std::stop_token& stop) {
  try {
    while (take_orders(stop)) {
      if (engine_.idle()) continue;
      engine_.step();
      deliver();
    }
  } catch (const std::exception& error) {
    log::error("The engine has failed, and /health now says so: {}", error.what());
    fail_all();
  }
}

// False once there is nothing left to do and `stop` is requested.
bool EngineThread::take_orders(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return !engine_.idle() || !to_start_.empty() || !to_abort_.empty(); };
  if (!orders_came_.wait(lock, stop, has_work)) return false;
  const auto to_start = std::exchange(to_start_, {});
  const auto to_abort = std::exchange(to_abort_, {});
  lock.unlock();

  for (const auto& batch : to_start) start(*batch);
  for (const auto& batch : to_abort) abort(*batch);
  deliver();  // the gauges show the orders at once, however long the next step takes
  return true;
}

void EngineThread::start(Batch& batch) {
  int choice = 0;
  for (Job& job : std::exchange(batch.jobs, {})) {
    const auto on_update = [this, &batch, choice](JobUpdate update) {
      if (update.summary) batch.flights[choice].id.reset();
      deliveries_.push_back({&batch, {choice, std::move(update)}});
    };
    job.on_update = on_update;
    try {
      batch.flights[choice].id = engine_.submit(std::move(job));
    } catch (const Error& error) {
      on_update({.summary = JobSummary{FinishReason::kError, error.what()}});
    }
    ++choice;
  }
}

void EngineThread::abort(Batch& batch) {
  for (const Batch::Flight& flight : batch.flights) {
    if (!flight.id) continue;
    engine_.abort(*flight.id);
    metrics_.record_abort();
    const std::lock_guard lock(mutex_);
    --unfinished_;
  }
}

void EngineThread::deliver() {
  metrics_.record_status(engine_.status());
  for (const auto& [batch, update] : deliveries_) {
    metrics_.record_update(batch->flights[update.choice].progress, update.update);
  }
  const std::lock_guard lock(mutex_);
  for (auto& [batch, update] : deliveries_) {
    unfinished_ -= update.update.summary.has_value();
    batch->updates.push_back(std::move(update));
    batch->updated.notify_one();
  }
  deliveries_.clear();
}

void EngineThread::fail_all() {
  const std::lock_guard lock(mutex_);
  alive_ = false;
  for (Batch* batch : claimed_) batch->updated.notify_one();
}

}  // namespace outrider
