#include <gtest/gtest.h>

#include "grammar/turn_grammar.h"

namespace outrider::grammar {
namespace {

// Otherwise the time that a request takes would tell whether another API key had sent its schema.
TEST(CacheKey, IsSharedOnlyUnderOneSalt) {
  const auto key_under = [](const char* salt) {
    const ConstraintRequest request{
        .answer = StructuredOutput{StructuredOutput::Kind::kRegex, "a+", "guided_regex"},
        .cache_salt = salt};
    return Turn{request, {}, Section::kContent}.cache_key();
  };
  EXPECT_EQ(key_under("0:"), key_under("0:"));
  EXPECT_NE(key_under("0:"), key_under("1:"));
}

}  // namespace
}  // namespace outrider::grammar
