#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <type_traits>
#include <utility>

namespace outrider {

// A thread that runs tasks in order, and that nobody has to wait for: it outlives this object
// until the task in hand is done. So a task must own all that it uses.
class Worker {
 public:
  // `census` counts the thread for as long as it lives.
  explicit Worker(std::shared_ptr<std::atomic<int>> census);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  template <class Task, class Result = std::invoke_result_t<Task>>
  std::future<Result> run(Task task) {
    const auto packaged = std::make_shared<std::packaged_task<Result()>>(std::move(task));
    std::future<Result> result = packaged->get_future();
    post([packaged] { (*packaged)(); });
    return result;
  }

  // Processor time, which other load on the machine does not stretch.
  double total_seconds() const;
  double task_seconds() const;  // of the task in hand; 0 if there is none

  // For good: other threads get the processors first.
  void lower_priority();

 private:
  struct State;

  void post(std::function<void()> task);

  std::shared_ptr<State> state_;
};

}  // namespace outrider
