// How much memory sequences and the prefix cache hold.
#include <gtest/gtest.h>

#include "backend/reference/reference_backend.h"
#include "state/prefix_cache.h"
#include "state/sequence_state.h"

namespace outrider {
namespace {

constexpr int kWindow = 32;
constexpr std::size_t kRecurrentBytes = 1 << 20;

class StateMemoryTest : public ::testing::Test {
 protected:
  StateMemoryTest() {
    layout_.add_cache({DType::kF32, 1, 4, 4}, kWindow);
    layout_.add_recurrent(kRecurrentBytes / sizeof(float));
  }

  // Adds a chain of rows, and commits `kept` of them.
  void extend(SequenceState& state, int rows, int kept) {
    ASSERT_TRUE(state.reserve(state.length() + rows));
    for (int i = 0; i < rows; ++i) state.append(state.end_slot() - 1, 0);
    state.commit(state.length() + kept - 1, scratch_);
  }

  std::size_t page_bytes() const { return layout_.groups().front().page_bytes; }

  std::unique_ptr<Backend> backend_ = make_reference_backend(Precision::kFloat32);
  Scratch scratch_{*backend_};
  StateLayout layout_{DType::kF32};
  StateMemory memory_{*backend_, std::size_t{1} << 30, [] { return false; }};
};

TEST_F(StateMemoryTest, AWindowFreesThePagesBehindIt) {
  SequenceState state(layout_, memory_);
  for (int round = 0; round < 200; ++round) {
    extend(state, 7, 1 + round % 7);
    ASSERT_LE(memory_.bytes_in_use(), layout_.sequence_bytes(state.length() + 7, 7));
    ASSERT_LE(memory_.bytes_in_use(), kRecurrentBytes + (pages_for(kWindow) + 2) * page_bytes());
  }
  state.clear();
  EXPECT_EQ(memory_.bytes_in_use(), 0);
}

TEST_F(StateMemoryTest, DraftsTakeSlotsAndNoRecurrentState) {
  SequenceState state(layout_, memory_);
  extend(state, 64, 0);
  EXPECT_EQ(memory_.bytes_in_use(), kRecurrentBytes + pages_for(64) * page_bytes());
}

TEST_F(StateMemoryTest, ResumePointsStayBoundedOverManyTurns) {
  constexpr int kMaxPoints = 4;
  UseClock clock;
  PrefixCache cache(layout_, memory_, clock, kMaxPoints);
  const std::vector<Token> text(40 * kPageTokens);
  SequenceState state(layout_, memory_);
  for (int turn = 0; turn < 40; ++turn) {
    extend(state, kPageTokens, kPageTokens);
    cache.save("", text, state);
    ASSERT_LT(memory_.bytes_in_use(), (kMaxPoints + 2) * kRecurrentBytes);
  }
  EXPECT_EQ(cache.match("", text).resumable, std::vector({592, 608, 624, 640}));
}

}  // namespace
}  // namespace outrider
