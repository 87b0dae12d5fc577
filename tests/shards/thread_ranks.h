#pragma once

#include <array>
#include <barrier>
#include <cstddef>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/function_ref.h"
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
  std::size_t received_bytes() const { return received_bytes_; }

  void all_gather(void* pieces, std::size_t piece_bytes) override {
    ++gathers_;
    exchange(pieces, pieces, piece_bytes, [](int other) { return other; });
  }

  void all_to_all(const void* sent, void* received, std::size_t piece_bytes) override {
    exchange(sent, received, piece_bytes, [this](int /*other*/) { return rank_; });
  }

  // Only enough for a few rows of a tiny model, so that tests meet both kinds of memory.
  std::span<std::byte> own_memory() override { return std::as_writable_bytes(std::span(memory_)); }

 private:
  // Takes from each rank the piece that `wanted` names.
  void exchange(const void* sent, void* received, std::size_t piece_bytes,
                FunctionRef<int(int other)> wanted) {
    meeting_.offers[rank_] = {static_cast<const std::byte*>(sent), piece_bytes};
    meeting_.barrier.arrive_and_wait();
    for (int other = 0; other < size(); ++other) {
      const auto [theirs, bytes] = meeting_.offers[other];
      OUTRIDER_ASSERT(bytes == piece_bytes);
      std::byte* const to = static_cast<std::byte*>(received) + other * bytes;
      const std::byte* const from = theirs + wanted(other) * bytes;
      if (to != from) std::memcpy(to, from, bytes);
    }
    received_bytes_ += piece_bytes * (size() - 1);
    meeting_.barrier.arrive_and_wait();
  }

  Meeting& meeting_;
  int rank_;
  int gathers_ = 0;
  std::size_t received_bytes_ = 0;
  alignas(256) std::array<float, 2048> memory_{};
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
