#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernel.h"
#include "backend/cuda/matmul/read_weight.h"

// Widens a lane's codes of one step to the BF16 operands of its two mma instructions, exactly.
namespace outrider::cuda {

// Scales that BF16 cannot hold the products of are applied to each step's float32 sum instead.
constexpr bool scales_sums(Encoding encoding) {
  return code_bits(encoding) <= 8 && encoding != Encoding::kNvfp4;
}

// The BF16 terms that a code takes.
constexpr int weight_terms(Encoding encoding) {
  return encoding == Encoding::kF32 ? 3 : encoding == Encoding::kF16 ? 2 : 1;
}

// What sums must be multiplied by. NVFP4 is widened to 2^-8 of its value, which saves an operation.
constexpr float sum_factor(Encoding encoding) { return encoding == Encoding::kNvfp4 ? 256 : 1; }

// A 16-bit pattern in both halves of a word.
constexpr std::uint32_t twice(std::uint32_t half) { return half * 0x10001; }
constexpr std::uint32_t bf16x2_power_of_two(int exponent) { return twice((127 + exponent) << 7); }

OUTRIDER_DEVICE std::uint32_t multiply_bf16x2(std::uint32_t a, std::uint32_t b) {
  return fma_bf16x2(a, b, twice(0x8000));
}

OUTRIDER_DEVICE std::uint32_t add_bf16x2(std::uint32_t a, std::uint32_t b) {
  return fma_bf16x2(a, bf16x2_power_of_two(0), b);
}

// The high byte of each half, as 2^-120 of its value. A NaN comes out as 480.
OUTRIDER_DEVICE std::uint32_t tiny_e4m3x2(std::uint32_t word) {
  return (word & twice(0x8000)) | (word >> 4 & twice(0x07f0));
}

// Pair `index` of a word.
template <Encoding kEncoding>
OUTRIDER_DEVICE std::uint32_t widen_pair(std::uint32_t word, int index) {
  if constexpr (kEncoding == Encoding::kFp8) {
    return multiply_bf16x2(tiny_e4m3x2(index == 0 ? word << 8 : word), bf16x2_power_of_two(120));
  } else if constexpr (kEncoding == Encoding::kInt8) {
    // 128 plus the low seven bits, less 128 or, by the sign bit, 256.
    const std::uint32_t codes = word >> 8 * index;
    return add_bf16x2((codes & twice(0x7f)) | twice(0x4300), (codes & twice(0x80)) | twice(0xc300));
  } else if constexpr (kEncoding == Encoding::kInt4) {
    // 128 plus the code, less 136.
    return add_bf16x2((word >> 4 * index & twice(15)) | twice(0x4300), twice(0xc308));
  } else if constexpr (kEncoding == Encoding::kNvfp4) {
    // 2^-126 of the value. One multiplication moves both the sign and the magnitude into place.
    const int shift = index % 2 * 4;
    return (word >> index / 2 * 8 & twice(15 << shift)) * (0x1040U >> shift) & twice(0x81c0);
  } else {
    return word;
  }
}

template <Encoding kEncoding>
struct WeightFragments {
  static constexpr int kBits = code_bits(kEncoding);
  static constexpr int kWords = kLaneValues * kBits / 32;
  static constexpr int kTerms = weight_terms(kEncoding);

  std::uint32_t at[kTerms][2][4];  // by term, the smallest first; by mma; by register

  OUTRIDER_DEVICE void load(const std::byte* step) {
    constexpr int kAtOnce = kWords < 4 ? kWords : 4;
    Packet<std::uint32_t, kAtOnce> packets[kWords / kAtOnce];
#pragma unroll
    for (int i = 0; i < kWords / kAtOnce; ++i) {
      packets[i] = *reinterpret_cast<const Packet<std::uint32_t, kAtOnce>*>(
          step + lane_word_offset(lane_index(), i * kAtOnce, kBits));
    }
    const auto word = [&](int index) { return packets[index / kAtOnce].at[index % kAtOnce]; };
#pragma unroll
    for (int pair = 0; pair < kLaneValues / 2; ++pair) {
      if constexpr (kTerms == 1) {
        constexpr int kPairs = 16 / kBits;
        at[0][pair / 4][pair % 4] = widen_pair<kEncoding>(word(pair / kPairs), pair % kPairs);
      } else {
        float low = widen_code(word(kBits == 32 ? 2 * pair : pair), kEncoding);
        float high = widen_code(kBits == 32 ? word(2 * pair + 1) : word(pair) >> 16, kEncoding);
#pragma unroll
        for (int term = kTerms - 1; term >= 0; --term) {
          at[term][pair / 4][pair % 4] = take_bf16_term(low, high);
        }
      }
    }
  }

  // Applies the E4M3 scales of the lane's two rows. The products have six bits, and so are exact.
  OUTRIDER_DEVICE void apply_block_scales(const std::byte* scales) {
    const std::uint32_t codes = permute_bytes(load_bits(scales, 0, 16), 0, 0x1404);
    constexpr std::uint32_t kHalfway = bf16x2_power_of_two(119);
    const std::uint32_t both =  // 2^118 of their values
        multiply_bf16x2(multiply_bf16x2(tiny_e4m3x2(codes), kHalfway), kHalfway);
    const std::uint32_t of_row[2] = {permute_bytes(both, 0, 0x1010),
                                     permute_bytes(both, 0, 0x3232)};
#pragma unroll
    for (int pair = 0; pair < kLaneValues / 2; ++pair) {
      std::uint32_t& values = at[0][pair / 4][pair % 4];
      values = multiply_bf16x2(values, of_row[pair % 2]);
    }
  }
};

}  // namespace outrider::cuda
