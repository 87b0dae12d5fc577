// What one of several ranks asks of CUDA and NCCL.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "backend/cuda/traced/steps.h"
#include "ranks/nccl.h"

namespace outrider::traced {
namespace {

Trace trace_rank(DeploymentOptions options, int ranks) {
  // Once it is open, it answers to the real library's name.
  EXPECT_NE(dlopen(OUTRIDER_TRACED_NCCL, RTLD_NOW), nullptr) << dlerror();
  options.ranks = ranks;
  Deployment deployment(options);
  deployment.load([&](Backend& cuda) {
    return ranks::make_nccl_collective(cuda, {0, ranks}, [](std::string&) {});
  });
  return trace_steady_steps(deployment);
}

TEST(PlainStep, Qwen3_4BOnTwoRanks) {
  const Trace step = trace_rank(options_for("qwen3-4b"), 2);
  expect_within(
      step, {.kernels = 665, .graph_launches = 75, .patches = 1, .waits = 1, .lone_launches = 74});
  EXPECT_EQ(step.collectives, 74);
}

}  // namespace
}  // namespace outrider::traced
