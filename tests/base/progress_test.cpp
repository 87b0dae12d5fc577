#include "base/progress.h"

#include <gtest/gtest.h>

namespace outrider {
namespace {

TEST(FormatBytes, PicksTheLargestUnitThatFits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(269'060'552), "256.6 MiB");
  EXPECT_EQ(format_bytes(std::uint64_t{1} << 50), "1024.0 TiB");
}

TEST(Pace, IsNotJudgedByTheStartOfABurst) {
  Pace pace;
  pace.add(1, 10);
  EXPECT_EQ(pace.speed(), std::nullopt);
  pace.add(99, 10);
  pace.add(1, 20);
  EXPECT_EQ(pace.speed(), 10);
}

}  // namespace
}  // namespace outrider
