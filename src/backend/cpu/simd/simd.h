#pragma once

#include <cstdint>
#include <cstring>

#include "backend/cpu/simd/target.h"

// Vectors of the kernel set's width. They are the compiler's own vector types, so arithmetic, bit
// operations, shifts, comparisons (which give Ints of 0 or -1), `mask ? a : b`, v[lane] and mixing
// with scalars all work as written. Here is what those cannot express.
OUTRIDER_SET_BEGIN

#if defined(OUTRIDER_AVX512)
constexpr int kLanes = 16;
#elif defined(OUTRIDER_AVX2)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

#if defined(OUTRIDER_AVX512) || defined(OUTRIDER_NEON)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

constexpr int kVectorBytes = 4 * kLanes;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = std::int32_t __attribute__((vector_size(kVectorBytes)));
using Words = std::uint32_t __attribute__((vector_size(kVectorBytes)));
using Halves = std::uint16_t __attribute__((vector_size(kVectorBytes / 2)));  // one per lane

// The same bits as another type.
template <class To, class From>
OUTRIDER_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

// Addresses need not be aligned.
template <class Vector = Floats>
OUTRIDER_INLINE Vector load(const void* from) {
  Vector value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector>
OUTRIDER_INLINE void store(void* to, Vector value) {
  std::memcpy(to, &value, sizeof value);
}

OUTRIDER_INLINE Floats splat(float value) { return value - Floats{}; }

// Four bytes of memory in every lane.
template <class Vector = Floats>
OUTRIDER_INLINE Vector broadcast(const void* from) {
  return as<Vector>(Words{} + load<std::uint32_t>(from));
}

OUTRIDER_INLINE Ints lane_numbers() {
  constexpr std::int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers);
}

// The first `count` lanes, from 0 to kLanes. The others are zero, and their memory is not touched.
OUTRIDER_INLINE Floats load_first(const float* from, int count) {
#if defined(OUTRIDER_AVX512)
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
#elif defined(OUTRIDER_AVX2)
  return _mm256_maskload_ps(from, as<__m256i>(lane_numbers() < count));
#else
  Floats value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = from[lane];
  return value;
#endif
}

OUTRIDER_INLINE void store_first(float* to, Floats value, int count) {
#if defined(OUTRIDER_AVX512)
  _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
#else
  for (int lane = 0; lane < count; ++lane) to[lane] = value[lane];
#endif
}

// a * b + c, rounded once. The portable set rounds twice.
OUTRIDER_INLINE Floats mul_add(Floats a, Floats b, Floats c) {
#if defined(OUTRIDER_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(OUTRIDER_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(OUTRIDER_NEON)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// If either is NaN, these give `b`.
OUTRIDER_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
OUTRIDER_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }

OUTRIDER_INLINE Floats abs(Floats value) { return as<Floats>(as<Words>(value) & 0x7fffffff); }

OUTRIDER_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

// To the nearest, ties to even. The magnitude must be below 2^22.
OUTRIDER_INLINE Ints round_to_ints(Floats value) {
  constexpr float kShifter = 0x1.8p23F;
  return as<Ints>(as<Words>(value + kShifter) - as<std::uint32_t>(kShifter));
}

// Lane i takes lane i ^ kDistance.
template <int kDistance>
OUTRIDER_INLINE Floats swap_lanes(Floats value) {
  Floats swapped;
  OUTRIDER_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) swapped[lane] = value[lane ^ kDistance];
  return swapped;
}

// Across the lanes, in a fixed order.
template <int kDistance = kLanes / 2>
OUTRIDER_INLINE float sum_of(Floats value) {
  if constexpr (kDistance == 0) {
    return value[0];
  } else {
    return sum_of<kDistance / 2>(value + swap_lanes<kDistance>(value));
  }
}

template <int kDistance = kLanes / 2>
OUTRIDER_INLINE float max_of(Floats value) {
  if constexpr (kDistance == 0) {
    return value[0];
  } else {
    return max_of<kDistance / 2>(max(value, swap_lanes<kDistance>(value)));
  }
}

// Bit i is set if lane i of a comparison's result is.
OUTRIDER_INLINE std::uint32_t bits_of(Ints mask) {
#if defined(OUTRIDER_AVX512)
  return _mm512_movepi32_mask(as<__m512i>(mask));
#elif defined(OUTRIDER_AVX2)
  return _mm256_movemask_ps(as<__m256>(mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

// The BF16 code of each lane, in its low half. Rounds as float_to_bf16 does.
OUTRIDER_INLINE Words round_to_bf16(Floats value) {
  const auto bits = as<Words>(value);
  const Words nearest = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return as<Ints>(bits & 0x7fffffff) > 0x7f800000 ? (bits >> 16) | 0x40 : nearest;
}

OUTRIDER_INLINE void store_bf16(void* to, Floats value) {
  store(to, __builtin_convertvector(round_to_bf16(value), Halves));
}

OUTRIDER_SET_END
