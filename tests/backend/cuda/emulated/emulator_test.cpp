// The emulator is the kernels' only guard in CI, so it must notice what a GPU would punish.

#include <gtest/gtest.h>

#include "backend/cuda/emulated/mistakes.h"

namespace outrider::testing {
namespace {

using enum Mistake;

TEST(Emulator, GivesWrongResultsForMissingSynchronisation) {
  EXPECT_TRUE(reverses_with(kNone));
  EXPECT_FALSE(reverses_with(kNoBarrier));
  EXPECT_FALSE(reverses_with(kNoWaitForCopies));
  EXPECT_FALSE(reverses_with(kUnwrittenShared));
}

TEST(EmulatorDeathTest, StopsAtBadAccesses) {
  EXPECT_DEATH(reverses_with(kPastShared), "use-after-poison.*in the kernel reverse");
  EXPECT_DEATH(reverses_with(kPastBuffer), "use-after-poison.*thread 63");
  EXPECT_DEATH(reverses_with(kMisalignedLoad), "misaligned");
  EXPECT_DEATH(reverses_with(kMisalignedStore), "misaligned");
  EXPECT_DEATH(reverses_with(kHostReadsDevice), "SEGV");
#if defined(__clang__)  // g++ cannot trace loads and stores
  EXPECT_DEATH(reverses_with(kHostPointer), "a load from the host's memory");
  EXPECT_DEATH(reverses_with(kEarlyStore), "a store before");
#endif
}

TEST(EmulatorDeathTest, StopsAtLanesThatCannotMeet) {
  EXPECT_DEATH(reverses_with(kDivergentShuffle), "deadlock");
  EXPECT_DEATH(reverses_with(kShuffleWithEndedLanes), "lanes ended before a shuffle");
}

}  // namespace
}  // namespace outrider::testing
