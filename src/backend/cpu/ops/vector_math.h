#pragma once

#include <cstddef>
#include <utility>

#include "backend/cpu/simd/simd.h"

// Every function here treats all lanes alike, so the tail of a row rounds as its body does.
OUTRIDER_SET_BEGIN

// The next vector of an array that has `left` values to go. Missing lanes read as zero.
OUTRIDER_INLINE Floats load_up_to(const float* from, int left) {
  return left >= kLanes ? load(from) : load_first(from, left);
}

OUTRIDER_INLINE void store_up_to(float* to, Floats value, int left) {
  if (left >= kLanes) {
    store(to, value);
  } else {
    store_first(to, value, left);
  }
}

// The coefficients come lowest power first.
template <class... Higher>
OUTRIDER_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return mul_add(polynomial(x, higher...), x, splat(constant));
  }
}

// Within two roundings, and exact at 0. It is 0 from -88 down and stops rising at 88. One exp is a
// long chain of dependent steps, so several are taken in lockstep.
template <int kCount>
OUTRIDER_INLINE void exp_each(Floats (&x)[kCount]) {
  constexpr float kShifter = 0x1.8p23F + 127;  // leaves a biased exponent in the low bits
  // The least relative error for exp between -ln(2) / 2 and ln(2) / 2, highest power first.
  constexpr float kSeries[] = {0.00829032005F, 0.041897998F, 0.166676366F,
                               0.49999149F,    0.999999707F, 1};
  Floats rest[kCount];
  Floats power[kCount];
  OUTRIDER_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const Floats capped = max(splat(-88), min(splat(88), x[i]));
    const Floats shifted = mul_add(capped, splat(1.44269504F), splat(kShifter));
    const Floats twos = shifted - kShifter;
    rest[i] = mul_add(twos, splat(2.12194440e-4F), mul_add(twos, splat(-0.693359375F), capped));
    power[i] = as<Floats>(as<Words>(shifted) << 23);
    x[i] = splat(kSeries[0]);
  }
  OUTRIDER_UNROLL
  for (int term = 1; term < 6; ++term) {
    OUTRIDER_UNROLL
    for (int i = 0; i < kCount; ++i) x[i] = mul_add(x[i], rest[i], splat(kSeries[term]));
  }
  OUTRIDER_UNROLL
  for (int i = 0; i < kCount; ++i) x[i] *= power[i];
}

OUTRIDER_INLINE Floats exp(Floats x) {
  Floats one[] = {x};
  exp_each(one);
  return one[0];
}

OUTRIDER_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exp(-x)); }

OUTRIDER_INLINE Floats silu(Floats x) { return x / (1 + exp(-x)); }

// Its error is small beside 1, not beside the result.
OUTRIDER_INLINE Floats tanh(Floats x) {
  const Floats decayed = exp(-2 * abs(x));
  const Floats magnitude = (1 - decayed) / (1 + decayed);
  return x < 0 ? -magnitude : magnitude;
}

// The sum of (x - center)² over an array.
OUTRIDER_INLINE float sum_of_squares(const float* x, int count, float center = 0) {
  Floats even{};
  Floats odd{};
  int i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Floats first = load(x + i) - center;
    const Floats second = load(x + i + kLanes) - center;
    even = mul_add(first, first, even);
    odd = mul_add(second, second, odd);
  }
  for (; i < count; i += kLanes) {
    const Floats rest =
        lane_numbers() < count - i ? load_up_to(x + i, count - i) - center : Floats{};
    even = mul_add(rest, rest, even);
  }
  return sum_of(even + odd);
}

// Lane i of the result is lane Pattern::source(i) of a and b joined.
template <class Pattern, std::size_t... kLane>
OUTRIDER_INLINE Floats shuffle(Floats a, Floats b, std::index_sequence<kLane...>) {
  return __builtin_shufflevector(a, b, Pattern::source(kLane)...);
}

// Within each run of kRun lanes, alternates the lower (kHalf 0) or upper halves of two vectors.
template <int kRun, int kHalf>
struct Zip {
  static constexpr int source(int lane) {
    return lane % 2 * kLanes + lane / kRun * kRun + kHalf * kRun / 2 + lane % kRun / 2;
  }
};

// Alternates the even (kHalf 0) or odd runs of kRun lanes of two vectors.
template <int kRun, int kHalf>
struct Deal {
  static constexpr int source(int lane) {
    return lane / kRun % 2 * kLanes + (lane & ~kRun) + kHalf * kRun;
  }
};

// Replaces two vectors by the two halves of a pattern.
template <template <int, int> class Pattern, int kRun>
OUTRIDER_INLINE void interleave(Floats& a, Floats& b) {
  const Floats lower = shuffle<Pattern<kRun, 0>>(a, b, std::make_index_sequence<kLanes>());
  b = shuffle<Pattern<kRun, 1>>(a, b, std::make_index_sequence<kLanes>());
  a = lower;
}

// Squares of four lanes first, where shuffles are cheapest, and then the squares themselves.
template <int kRun = 1>
OUTRIDER_INLINE void transpose(Floats (&rows)[kLanes]) {
  if constexpr (kRun == 1) {
    OUTRIDER_UNROLL
    for (int i = 0; i < kLanes; i += 4) {
      interleave<Zip, 4>(rows[i], rows[i + 2]);
      interleave<Zip, 4>(rows[i + 1], rows[i + 3]);
      interleave<Zip, 4>(rows[i], rows[i + 1]);
      interleave<Zip, 4>(rows[i + 2], rows[i + 3]);
    }
    transpose<4>(rows);
  } else if constexpr (kRun < kLanes) {
    OUTRIDER_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if ((i & kRun) == 0) interleave<Deal, kRun>(rows[i], rows[i | kRun]);
    }
    transpose<2 * kRun>(rows);
  }
}

OUTRIDER_SET_END
