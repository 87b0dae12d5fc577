#pragma once

#include "backend/cpu/matmul/codes.h"
#include "backend/cpu/matmul/kernels.h"

// The encodings that widen to floats in a few instructions, as Formats of a FloatTile.
OUTRIDER_SET_BEGIN

template <Encoding kEncoding>
struct Widened {
  static constexpr int kOperandsPerBlock = kBlockCols;
  static constexpr int kOperandsPerVector = 32 / code_bits(kEncoding);
  static constexpr bool kGrouped = is_grouped(kEncoding);
  static constexpr bool kStaged = code_bits(kEncoding) == 8;

  static OUTRIDER_INLINE void stage(Words codes, std::byte* out) { fp8_to_f16(codes, out); }

  static OUTRIDER_INLINE Floats operand(const std::byte* codes, int column) {
    if constexpr (kEncoding == Encoding::kF32) {
      return load(codes + column * sizeof(Floats));
    } else if constexpr (kEncoding == Encoding::kF16) {
      return from_f16(load<Halves>(codes + column * sizeof(Halves)));
    } else if constexpr (kEncoding == Encoding::kBF16) {
      return from_bf16_pair(code_vector(codes, column / 2), column % 2);
    } else {
      const int half = column / 4 * 4 + column % 2 * 2 + column / 2 % 2;
      return from_f16(load<Halves>(codes + half * sizeof(Halves)));
    }
  }

  static OUTRIDER_INLINE Floats accumulate(Floats sum, Floats weights, Floats x) {
    return mul_add(weights, x, sum);
  }
};

// Members of FloatKernels.
void decode(const Layout& layout, const std::byte* units, int count, float* values);
void quantize(const Layout& layout, const float* values, const float* factors, std::byte* units);
void weigh_columns(const float* values, int cols, float* energy);
std::uint32_t read(const std::byte* data, std::size_t bytes, ReadPattern pattern);

OUTRIDER_SET_END
