#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "grammar/key_locks.h"
#include "grammar/match/machine.h"

namespace outrider::grammar {
namespace {

TEST(KeyLocks, LetOneThreadDoTheWorkOfAKey) {
  KeyLocks locks;
  bool is_done = false;
  int times_done = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&] {
      const KeyLocks::Lock lock(locks, "key", {});
      if (is_done) return;
      std::this_thread::yield();
      ++times_done;
      is_done = true;
    });
  }
  threads.clear();
  EXPECT_EQ(times_done, 1);
}

TEST(KeyLocks, HoldUpNeitherOtherKeysNorThoseWhoGaveUp) {
  KeyLocks locks;
  const KeyLocks::Lock held(locks, "key", {});
  const KeyLocks::Lock other(locks, "other", {});
  const std::jthread waiter([&](const std::stop_token& cancelled) {
    EXPECT_THROW(KeyLocks::Lock(locks, "key", cancelled), Cancelled);
  });
}

TEST(Machine, StopsOnceItsSequenceHasEnded) {
  Rules rules;
  std::stop_source ended;
  Machine machine(ended.get_token());
  const State state = machine.next(machine.start(rules.literal("ab")), "a");
  EXPECT_NE(state, kDead);
  ended.request_stop();
  EXPECT_THROW(machine.next(state, "b"), Cancelled);
}

}  // namespace
}  // namespace outrider::grammar
