#pragma once

#include <barrier>
#include <cstddef>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "base/error.h"
#include "ops/collective.h"

namespace outrider::testing {

// A rank that is a thread of this process, over a back end whose memory is the host's.
class ThreadRank final : public Collective {
 public:
  struct Meeting {
    explicit Meeting(int ranks) : barrier(ranks), offers(ranks) {}

    struct Offer {
      const std::byte* pieces;
      std::size_t piece_bytes;
    };
    std::barrier<> barrier;
    std::vector<Offer> offers;
  };

  ThreadRank(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.offers.size()); }
  int gathers() const { return gathers_; }

  void all_gather(void* pieces, std::size_t piece_bytes) override {
    ++gathers_;
    auto* const own = static_cast<std::byte*>(pieces);
    meeting_.offers[rank_] = {own, piece_bytes};
    meeting_.barrier.arrive_and_wait();
    for (int other = 0; other < size(); ++other) {
      const auto [theirs, bytes] = meeting_.offers[other];
      OUTRIDER_ASSERT(bytes == piece_bytes);
      if (other != rank_) std::memcpy(own + other * bytes, theirs + other * bytes, bytes);
    }
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting& meeting_;
  int rank_;
  int gathers_ = 0;
};

// What `work` returns on each of so many ranks.
template <class Work>
auto on_ranks(int ranks, Work work) {
  ThreadRank::Meeting meeting(ranks);
  std::vector<decltype(work(std::shared_ptr<ThreadRank>()))> results(ranks);
  std::vector<std::thread> threads;
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back(
        [&, rank] { results[rank] = work(std::make_shared<ThreadRank>(meeting, rank)); });
  }
  for (std::thread& thread : threads) thread.join();
  return results;
}

}  // namespace outrider::testing
