#pragma once

#include <cstdint>

#include "backend/cuda/device.h"

namespace outrider::testing {

// c [16, 8] = a [16, 16] b [16, 8], by way of cp.async, ldmatrix and mma.
void launch_tile_product(cuda::Device& device, const std::uint16_t* a, const std::uint16_t* b,
                         float* c);

struct Exchanged {
  int from_lane_5;
  int from_xor_9;
  int from_3_below;
  std::uint32_t multiples_of_3;
  std::uint32_t permuted;
  std::uint32_t rounded_ties;
  std::uint32_t fused;
};

// Each of 64 threads gives its index, and writes what it got.
void launch_exchange(cuda::Device& device, Exchanged* out);

}  // namespace outrider::testing
