#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "base/control_groups.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/files.h"

namespace outrider::testing {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceAndNeverSharesAThreadNumber) {
  for (const int threads : {1, 2, 9}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> users(threads);
    for (int loop = 0; loop < 300; ++loop) {
      std::vector<int> runs(loop % 40);
      pool.for_each(runs.size(), [&](int index, int thread) {
        runs[index] += ++users.at(thread);
        --users[thread];
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

// Each task waits for the others, so the loop ends only if every worker joins it.
TEST(ThreadPool, WakesWorkersThatHaveGoneToSleep) {
  ThreadPool pool(3);
  for (int loop = 0; loop < 3; ++loop) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    std::atomic<int> arrived = 0;
    pool.for_each(3, [&](int, int) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 3);
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  std::atomic<int> runs = 0;
  const auto task = [&](int index, int) {
    ++runs;
    if (index == 7) fail("seven");
  };
  EXPECT_EQ(error_of([&] { pool.for_each(20, task); }), "seven");
  pool.for_each(5, task);
  EXPECT_EQ(runs, 25);
}

ControlGroups groups_in(const TemporaryFolder& mount, std::string_view membership) {
  return {mount.write("self", membership), mount.path()};
}

TEST(ControlGroups, TakesTheTightestQuotaOfAGroupAndItsAncestors) {
  const TemporaryFolder mount;
  mount.write("cpu.max", "max 100000\n");
  mount.write("pod/cpu.max", "250000 100000\n");
  mount.write("pod/app/cpu.max", "400000 100000\n");
  EXPECT_EQ(groups_in(mount, "0::/pod/app\n").cpu_quota(), 2.5);
  EXPECT_EQ(groups_in(mount, "0::/\n").cpu_quota(), std::nullopt);
}

// Inside a container, the group's own folder is mounted as the root.
TEST(ControlGroups, ReadsVersionOneGroups) {
  const TemporaryFolder mount;
  const ControlGroups groups = groups_in(mount, "5:cpuset:/a\n4:cpu,cpuacct:/docker/b\n");
  mount.write("cpu/cpu.cfs_period_us", "100000\n");
  mount.write("cpu/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(groups.cpu_quota(), 3);
  mount.write("cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(groups.cpu_quota(), std::nullopt);
}

// Slurm and systemd put the limit on a group below the root.
TEST(ControlGroups, FindsAMemoryLimitOutsideAContainer) {
  const TemporaryFolder mount;
  mount.write("job/memory.max", "4096\n");
  mount.write("job/step/memory.max", "max\n");
  mount.write("memory/job/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(groups_in(mount, "0::/job/step\n").memory_limit(), 4096);
  EXPECT_EQ(groups_in(mount, "3:memory:/job/step\n").memory_limit(), 8192);
  EXPECT_EQ(groups_in(mount, "0::/\n").memory_limit(), std::nullopt);
}

}  // namespace
}  // namespace outrider::testing
