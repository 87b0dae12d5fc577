#pragma once

#include <cstdint>

#include "backend/cpu/matmul/registers.h"
#include "backend/cpu/simd/simd.h"
#include "backend/cpu/weights/layout.h"

// Reads the codes and scales that weights/layout.h describes.
OUTRIDER_SET_BEGIN

using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
using UnsignedShorts = std::uint16_t __attribute__((vector_size(kVectorBytes)));

// Twice the value of each E2M1 code.
constexpr std::int8_t kTwiceE2M1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

OUTRIDER_INLINE Words code_vector(const std::byte* codes, int index) {
  return load<Words>(codes + index * kVectorBytes);
}

// The lower or upper BF16 value of each lane.
OUTRIDER_INLINE Floats from_bf16_pair(Words pair, int which) {
  return as<Floats>(which == 0 ? pair << 16 : pair & 0xffff0000);
}

OUTRIDER_INLINE Floats from_f16(Halves codes) {
#if defined(OUTRIDER_AVX512)
  return _mm512_cvtph_ps(as<__m256i>(codes));
#elif defined(OUTRIDER_AVX2)
  return _mm256_cvtph_ps(as<__m128i>(codes));
#elif defined(OUTRIDER_NEON)
  return vcvt_f32_f16(as<float16x4_t>(codes));
#else
  const Words bits = __builtin_convertvector(codes, Words);
  const Words magnitude = (bits & 0x7fff) << 13;
  const Words finite = as<Words>(as<Floats>(magnitude) * 0x1p112F);
  const Words sign = (bits & 0x8000) << 16;
  return as<Floats>((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) | sign);
#endif
}

// Writes a vector of FP8 codes as two of F16 codes, kFp8Correction times too small: columns 0 and
// 2, then 1 and 3. That keeps subnormal codes exact and makes no subnormal float, which Intel's
// processors take slowly. And F16 converts faster from memory than from a register.
OUTRIDER_INLINE void fp8_to_f16(Words codes, std::byte* out) {
  const Shorts even = as<Shorts>(as<UnsignedShorts>(codes) << 8);
  store(out, as<Words>(even >> 1) & 0xbf80bf80);
  store(out + kVectorBytes, as<Words>(as<Shorts>(codes) >> 1) & 0xbf80bf80);
}

// The scale of group 0 to 3 of an NVFP4 unit, halved to suit kTwiceE2M1.
OUTRIDER_INLINE Floats half_nvfp4_scale(Words scales, int group) {
  const Words moved = group < 3 ? scales << (20 - 8 * group) : scales >> 4;
  return as<Floats>((moved & 0x0ff00000) + ((127 - kE5M3Bias - 1) << 23));
}

// The Hadamard transform, not normalised, of a list whose elements are whole vectors.
template <int kCount, int kDistance = 1>
OUTRIDER_INLINE void hadamard_across(Floats (&values)[kCount]) {
  if constexpr (kDistance < kCount) {
    for (int first = 0; first < kCount; first += 2 * kDistance) {
      for (int i = first; i < first + kDistance; ++i) {
        const Floats other = values[i + kDistance];
        values[i + kDistance] = values[i] - other;
        values[i] += other;
      }
    }
    hadamard_across<kCount, 2 * kDistance>(values);
  }
}

OUTRIDER_SET_END
