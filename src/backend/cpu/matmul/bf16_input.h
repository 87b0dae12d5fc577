#pragma once

#include <cstdint>

#include "backend/cpu/matmul/kernels.h"
#include "backend/cpu/simd/simd.h"

OUTRIDER_SET_BEGIN

inline void round_blocks_to_bf16(const float* in, int blocks, std::byte* out,
                                 std::ptrdiff_t stride) {
  for (; blocks > 0; --blocks, in += kBlockCols, out += stride) {
    OUTRIDER_UNROLL
    for (int col = 0; col < kBlockCols; col += kLanes) {
      store_bf16(out + col * sizeof(std::uint16_t), load(in + col));
    }
  }
}

constexpr InputFormat kBf16Input{kBlockCols, kBlockCols * sizeof(std::uint16_t),
                                 round_blocks_to_bf16};

OUTRIDER_SET_END
