#include "grammar/worker.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <ctime>
#include <deque>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/error.h"

namespace outrider {

struct Worker::State {
  void serve() {
    std::unique_lock lock(mutex);
    thread_id = gettid();
    while (true) {
      changed.wait(lock, [&] { return closed || !tasks.empty(); });
      if (closed) return;
      const std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      task_start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
      lock.unlock();
      task();
      lock.lock();
      task_start.reset();
    }
  }

  clockid_t clock{};  // the thread's, for its owner to read

  std::mutex mutex;  // guards the rest
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  std::optional<double> task_start;
  pid_t thread_id = 0;  // 0 until it is known, and once its priority is lowered
  bool closed = false;
};

Worker::Worker(std::shared_ptr<std::atomic<int>> census) : state_(std::make_shared<State>()) {
  try {
    std::thread thread([state = state_, census] {
      state->serve();
      --*census;
    });
    ++*census;
    pthread_getcpuclockid(thread.native_handle(), &state_->clock);
    thread.detach();
  } catch (const std::system_error& error) {
    fail("cannot start a thread: {}", error.what());
  }
}

Worker::~Worker() {
  lower_priority();  // nobody needs the task in hand, or will watch its time
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->changed.notify_one();
}

void Worker::post(std::function<void()> task) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->tasks.push_back(std::move(task));
  }
  state_->changed.notify_one();
}

double Worker::total_seconds() const { return seconds_on(state_->clock); }

double Worker::task_seconds() const {
  const std::lock_guard lock(state_->mutex);
  return state_->task_start ? total_seconds() - *state_->task_start : 0;
}

void Worker::lower_priority() {
  constexpr int kNiceness = 10;  // added: about a tenth of a busy processor
  const std::lock_guard lock(state_->mutex);
  if (const pid_t id = std::exchange(state_->thread_id, 0); id != 0) {
    setpriority(PRIO_PROCESS, id, getpriority(PRIO_PROCESS, id) + kNiceness);
  }
}

}  // namespace outrider
