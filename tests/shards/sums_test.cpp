// A sum over ranks has the same bits whichever way its terms travel.
#include <gtest/gtest.h>

#include <random>

#include "backend/cpu/cpu_backend.h"
#include "layers/sharing.h"
#include "shards/thread_ranks.h"

namespace outrider::testing {
namespace {

struct Sum {
  int ranks;
  int rows;
  int cols;
  bool accumulate;

  // Of so many magnitudes that another order of addition would round otherwise.
  std::vector<float> draw(int seed) const {
    std::minstd_rand random(seed + 1);
    std::vector<float> values(static_cast<std::size_t>(rows) * cols);
    for (float& value : values) {
      const auto bits = random();
      value = static_cast<float>(bits) / static_cast<float>(1 << bits % 16);
    }
    return values;
  }

  std::vector<float> expected() const {
    std::vector<float> total = draw(accumulate ? ranks : 0);
    for (int rank = accumulate ? 0 : 1; rank < ranks; ++rank) {
      const std::vector<float> term = draw(rank);
      for (std::size_t i = 0; i < total.size(); ++i) total[i] += term[i];
    }
    return total;
  }

  // Checks every rank's result, and returns the terms' worth of bytes that one received.
  double run() const {
    const std::vector<float> total = expected();
    const auto received = on_ranks(ranks, [&](const std::shared_ptr<ThreadRank>& joined) {
      const auto backend = make_cpu_backend({Precision::kFloat32, 1});
      Scratch scratch(*backend);
      const Rank rank{joined->rank(), ranks, joined.get()};
      std::vector<float> out = draw(ranks);
      std::vector<float> term = draw(joined->rank());
      sum_over_ranks(scratch, Share(rank), {{out.data(), rows, cols, cols}, accumulate},
                     [&](Destination to) {
                       EXPECT_FALSE(to.accumulate);
                       backend->assign(to.matrix, {term.data(), rows, cols, cols});
                     });
      EXPECT_TRUE(out == total) << rows << " rows on rank " << rank.index << " of " << ranks;
      return joined->received_bytes();
    });
    return static_cast<double>(received.front()) /
           static_cast<double>(sizeof(float) * total.size());
  }
};

TEST(Sums, OfFewRowsOrTwoRanksGatherWholeTerms) {
  for (const bool accumulate : {false, true}) {
    EXPECT_EQ((Sum{4, 1, 64, accumulate}.run()), 3);
    EXPECT_EQ((Sum{4, 128, 4096, accumulate}.run()), 3);
    EXPECT_EQ((Sum{2, 257, 4096, accumulate}.run()), 1);
  }
}

TEST(Sums, OfManyRowsMoveLessAndKeepTheirBits) {
  for (const bool accumulate : {false, true}) {
    EXPECT_EQ((Sum{4, 132, 4096, accumulate}.run()), 1.5);
    EXPECT_EQ((Sum{8, 72, 4096, accumulate}.run()), 1.75);
    EXPECT_LT((Sum{3, 172, 4099, accumulate}.run()), 1.4);  // the last range is short
    EXPECT_LT((Sum{8, 9, 32768, accumulate}.run()), 3.2);   // and here three ranks have none
  }
}

}  // namespace
}  // namespace outrider::testing
