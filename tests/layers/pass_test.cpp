#include "layers/pass.h"

#include <gtest/gtest.h>

#include <set>

#include "backend/reference/reference_backend.h"

namespace outrider {
namespace {

// A GPU patches every launch whose addresses have moved since the last step.
TEST(Pass, ActivationsStayPutAsTheContextGrowsAndTheTreeChanges) {
  constexpr int kRows = 16;
  const auto backend = make_reference_backend(Precision::kFloat32);
  Scratch scratch(*backend);
  StateLayout layout(DType::kF32);
  layout.add_cache({DType::kF32, 1, 4, 4}, 0);
  StateMemory memory(*backend, 1 << 20, [] { return false; });
  SequenceState state(layout, memory);

  std::set<const float*> addresses;
  for (int round = 0; round < 300; ++round) {
    ASSERT_TRUE(state.reserve(state.length() + kRows));
    const int root = state.length();
    Step step;
    step.add_certain(state, 0);
    for (int node = 1; node < kRows; ++node) {
      step.add_draft(state, root + (node - 1) / (1 + round % 4), node);
    }
    const Scratch::Scope scope(scratch);
    addresses.insert(Pass(scratch, step).take(8).data);
    state.commit(root, scratch);
  }
  EXPECT_EQ(addresses.size(), 1);
}

}  // namespace
}  // namespace outrider
