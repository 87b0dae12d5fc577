#pragma once

#include <algorithm>
#include <bitset>
#include <map>
#include <span>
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

  explicit MatmulState(Device& device);

  // For blocks that share a tile to count their arrivals. Zero between launches.
  int* counters() const { return reinterpret_cast<int*>(counters_.get()); }

  // Uploads a list the first time that it is seen.
  const ExpertTable& table_of(std::span<const Weight* const> experts);
  // A new weight may have the address of one that has gone.
  void forget_experts() { tables_.clear(); }

 private:
  struct ByContents {
    using is_transparent = void;
    bool operator()(std::span<const Weight* const> a, std::span<const Weight* const> b) const {
      return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), std::less<>());
    }
  };

  Device& device_;
  Buffer counters_;
  std::map<std::vector<const Weight*>, ExpertTable, ByContents> tables_;
};

}  // namespace outrider::cuda
