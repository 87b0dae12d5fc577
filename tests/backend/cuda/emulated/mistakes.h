#pragma once

namespace outrider::testing {

enum class Mistake {
  kNone,
  kNoBarrier,
  kNoWaitForCopies,
  kUnwrittenShared,
  kPastShared,
  kPastBuffer,
  kMisalignedLoad,
  kMisalignedStore,
  kDivergentShuffle,
  kShuffleWithEndedLanes,
  kHostPointer,
  kEarlyStore,
  kHostReadsDevice,
};

// Runs a kernel that reverses a list, with that mistake in it. Returns whether the list is right.
bool reverses_with(Mistake mistake);

}  // namespace outrider::testing
