#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <unordered_set>
#include <vector>

#include "engine/engine.h"
#include "server/metrics.h"

namespace outrider {

struct ChoiceUpdate {
  int choice;  // which of the jobs that were submitted together
  JobUpdate update;
};

// Steps an engine on a thread of its own, for any number of other threads. The engine never waits
// for them, and the metrics count an update before its request sees it.
class EngineThread {
  struct Batch;

 public:
  // A claim on the updates of submitted jobs. Dropping it aborts those that have not finished.
  class Ticket {
   public:
    // Throws an ApiError if the queue is full or the engine has failed.
    Ticket(EngineThread& engine, std::vector<Job> jobs);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // The updates since the last call. Waits for one, until `seconds` pass or `stop` is requested.
    // Throws an ApiError if the engine has failed.
    std::vector<ChoiceUpdate> wait(const std::stop_token& stop, double seconds);

   private:
    EngineThread& engine_;
    std::shared_ptr<Batch> batch_;
  };

  // At most `capacity` jobs are unfinished at once, unless they are all of one ticket.
  EngineThread(Engine& engine, int capacity);
  ~EngineThread();

  bool is_alive() const;
  int max_draft_depth() const { return max_draft_depth_; }
  Totals totals() const { return metrics_.totals(); }

 private:
  struct Delivery {
    Batch* batch;
    ChoiceUpdate update;
  };

  void run(const std::stop_token& stop);
  bool take_orders(const std::stop_token& stop);
  void start(Batch& batch);
  void abort(Batch& batch);
  void deliver();
  void fail_all();

  Engine& engine_;
  const int capacity_;
  const int max_draft_depth_;
  Metrics metrics_;

  mutable std::mutex mutex_;  // guards the next block, and each batch's updates
  std::condition_variable_any orders_came_;
  std::vector<std::shared_ptr<Batch>> to_start_;
  std::vector<std::shared_ptr<Batch>> to_abort_;
  std::unordered_set<Batch*> claimed_;  // by a ticket
  int unfinished_ = 0;
  bool alive_ = true;

  std::vector<Delivery> deliveries_;  // of the current step
  std::jthread thread_;
};

}  // namespace outrider
