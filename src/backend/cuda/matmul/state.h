#pragma once

#include <algorithm>
#include <bitset>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "backend/cuda/device.h"
#include "backend/cuda/matmul/packed_weight.h"

namespace outrider::cuda {

// The views of one matrix of every expert of a layer.
struct ExpertTable {
  Buffer memory;
  std::bitset<kEncodings> encodings;  // that occur in it

  const PackedView* views() const { return reinterpret_cast<const PackedView*>(memory.get()); }
};

// What the ops on weights keep between calls.
class MatmulState {
 public:
  static constexpr int kCounters = 1024;

  MatmulState(Device& device, bool predicts);

  // For blocks that share a tile to count their arrivals. Zero between launches.
  int* counters() const { return reinterpret_cast<int*>(counters_.get()); }
  // As many more, for the work that follows the products in a launch.
  int* sequel_counters() const { return counters() + kCounters; }

  // Uploads a list the first time that it is seen.
  const ExpertTable& table_of(std::span<const Weight* const> experts);

  // Notes that `weight` is read now, or, if null, experts are. Returns the codes that were read
  // right after it last time, if any.
  std::span<const std::byte> note_read(const Weight* weight);

  // A new weight may have the address of one that has gone.
  void forget_weights();

 private:
  struct ByContents {
    using is_transparent = void;
    bool operator()(std::span<const Weight* const> a, std::span<const Weight* const> b) const {
      return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), std::less<>());
    }
  };

  struct Codes {
    std::weak_ptr<std::byte> memory;
    std::size_t bytes = 0;
  };

  Device& device_;
  Buffer counters_;
  std::map<std::vector<const Weight*>, ExpertTable, ByContents> tables_;
  bool predicts_;
  const Weight* last_read_ = nullptr;
  std::unordered_map<const Weight*, Codes> successors_;
};

}  // namespace outrider::cuda
