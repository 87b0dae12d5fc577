#include "grammar/recently_used.h"

#include <gtest/gtest.h>

namespace outrider {
namespace {

TEST(RecentlyUsed, TheLongestUnusedEntryMakesRoom) {
  RecentlyUsed<int> cache(2, 1000);
  cache.remember("a", 1, 0);
  cache.remember("b", 2, 0);
  EXPECT_EQ(cache.find("a"), 1);
  cache.remember("c", 3, 0);
  EXPECT_EQ(cache.find("b"), std::nullopt);
  EXPECT_EQ(cache.find("a"), 1);
  EXPECT_EQ(cache.find("c"), 3);
}

TEST(RecentlyUsed, KeysAndValuesCountOnceTowardsTheBytes) {
  RecentlyUsed<int> cache(1000, 10);
  cache.remember("a", 1, 4);
  cache.remember("b", 2, 4);
  cache.remember("b", 3, 4);
  EXPECT_EQ(cache.find("a"), 1);
  EXPECT_EQ(cache.find("b"), 2);
  cache.remember("c", 4, 0);
  EXPECT_EQ(cache.find("a"), std::nullopt);
  EXPECT_EQ(cache.find("b"), 2);
}

TEST(RecentlyUsed, AValueThatCannotFitEvictsNothing) {
  RecentlyUsed<int> cache(1000, 10);
  cache.remember("a", 1, 4);
  cache.remember("b", 2, 10);
  EXPECT_EQ(cache.find("b"), std::nullopt);
  EXPECT_EQ(cache.find("a"), 1);
}

}  // namespace
}  // namespace outrider
