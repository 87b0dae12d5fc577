// A thread that works long on a mask gives way to the others.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <thread>

#include "grammar/off_thread.h"
#include "grammar/worker.h"

namespace outrider {
namespace {

int niceness() { return getpriority(PRIO_PROCESS, 0); }  // on Linux, the calling thread's

// Its mask takes until its thread is nicer than the one that made it.
class Stubborn final : public Constraint {
 public:
  std::span<const std::uint32_t> allowed(std::span<const Token> /*drafts*/) override {
    while (niceness() == usual_) std::this_thread::yield();
    return {};
  }
  std::vector<Token> forced() override { return {}; }
  bool advance(Token /*token*/) override { return false; }

 private:
  const int usual_ = niceness();
};

class Priority : public ::testing::Test {
  void SetUp() override {
    if (niceness() == PRIO_MAX - 1) GTEST_SKIP() << "this process has the lowest priority already";
  }
};

TEST_F(Priority, DropsForASlowMask) {
  const ConstraintThreads threads({.polite_seconds = 0.001});
  const auto constraint = threads.off_thread(std::make_unique<Stubborn>(), 32);
  while (constraint->status() == Constraint::Status::kBusy) std::this_thread::yield();
  EXPECT_EQ(constraint->status(), Constraint::Status::kReady);
}

TEST_F(Priority, DropsForATaskThatOutlivesItsWorker) {
  const auto started = std::make_shared<std::promise<void>>();
  std::promise<void> abandoned;
  std::future<int> afterwards;
  {
    Worker worker(std::make_shared<std::atomic<int>>());
    const std::future<void> is_running = started->get_future();
    afterwards = worker.run([started, signal = abandoned.get_future()] {
      started->set_value();
      signal.wait();
      return niceness();
    });
    is_running.wait();
  }
  abandoned.set_value();
  EXPECT_GT(afterwards.get(), niceness());
}

}  // namespace
}  // namespace outrider
