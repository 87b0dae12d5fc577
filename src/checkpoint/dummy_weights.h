#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "ops/weight.h"

namespace outrider {

// Seeded random matrices, for measuring speed at a real model's shape. Each is a window on a small
// pool of rows, so making them costs little time and memory.
class DummyWeights {
 public:
  // Valid while this object lives. Values have a spread of about 1 / sqrt(cols).
  StoredMatrix next(WeightFormat format, int rows, int cols);

 private:
  struct Pool {
    std::vector<std::byte> codes;
    std::vector<std::byte> scales;
  };

  Pool make_pool(WeightFormat format, int cols);
  std::uint64_t random();

  std::map<std::pair<WeightFormat, int>, Pool> pools_;
  std::uint64_t draws_ = 0;
};

}  // namespace outrider
