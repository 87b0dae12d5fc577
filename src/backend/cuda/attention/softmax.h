#pragma once

#include "backend/cuda/attention/fragments.h"
#include "backend/cuda/attention/walk.h"

namespace outrider::cuda {

// A softmax in progress: `total` is the sum of 2^(score - largest) over the keys so far.
struct alignas(8) Mass {
  float largest = -1e30F;  // finite, so that differences are never NaN
  float total = 0;
};

// Joins a split to those before it. An empty split changes nothing but the sign of a zero.
class Fold {
 public:
  OUTRIDER_DEVICE Fold(Mass& whole, Mass split) {
    const float largest = fmaxf(whole.largest, split.largest);
    kept_ = exp2f(whole.largest - largest);
    added_ = exp2f(split.largest - largest);
    whole = {largest, (*this)(whole.total, split.total)};
  }

  OUTRIDER_DEVICE float operator()(float whole, float split) const {
    return fmaf(split, added_, whole * kept_);
  }

 private:
  float kept_;
  float added_;
};

// Turns weighted sums into means, and any zero into +0. A row that sees nothing gets zeros.
class Normalizer {
 public:
  OUTRIDER_DEVICE explicit Normalizer(Mass mass) : factor_(mass.total == 0 ? 0 : 1 / mass.total) {}
  OUTRIDER_DEVICE float operator()(float sum) const { return fmaf(sum, factor_, 0); }

 private:
  float factor_;
};

// One warp's 16 queries over one split. A lane has a part in two of them, its halves 0 and 1:
// sums[n][2 * half + i] is column 8n + lane % 4 * 2 + i of query lane / 4 + 8 * half.
template <class Element, int kKeys, int kColumns>
struct RunningSoftmax {
  static constexpr int kTerms = kTermsOf<Element>;
  using Scores = float[kKeys / 8][4];  // laid out like the sums

  Mass mass[2];
  float sums[kColumns / 8][4] = {};

  // Turns one half's scores into weights. Keys outside `visible` get none, whatever their scores.
  OUTRIDER_DEVICE void weigh(Scores& scores, int half, float factor, Range visible) {
#pragma unroll
    for (int k = 0; k < kKeys / 4; ++k) scores[k / 2][2 * half + k % 2] *= factor;
    if (visible.begin > 0 || visible.end < kKeys) {
#pragma unroll
      for (int k = 0; k < kKeys / 4; ++k) {
        const int key = k / 2 * 8 + lane_index() % 4 * 2 + k % 2;
        if (!visible.holds(key)) scores[k / 2][2 * half + k % 2] = -INFINITY;
      }
    }
    float largest = mass[half].largest;
#pragma unroll
    for (int k = 0; k < kKeys / 4; ++k) largest = fmaxf(largest, scores[k / 2][2 * half + k % 2]);
    largest = quad_max(largest);
    float total = 0;
#pragma unroll
    for (int k = 0; k < kKeys / 4; ++k) {
      float& score = scores[k / 2][2 * half + k % 2];
      score = exp2f(score - largest);
      total += score;
    }
    const float kept = exp2f(mass[half].largest - largest);
    mass[half] = {largest, fmaf(mass[half].total, kept, quad_sum(total))};
#pragma unroll
    for (int c = 0; c < kColumns / 4; ++c) sums[c / 2][2 * half + c % 2] *= kept;
  }

  // Adds the weighted values. If `kGuarded`, it stops after `columns`, and a half that does not
  // take part keeps its sums even if a value is NaN. Otherwise there is no branch.
  template <bool kGuarded>
  OUTRIDER_DEVICE void add_values(const Scores& weights, const StagedRows<Element>& values,
                                  int columns, const bool (&takes_part)[2]) {
    LeftFragment<kTerms> left[kKeys / 16];
#pragma unroll
    for (int k = 0; k < kKeys / 4; ++k) {
      left[k / 4].set(k % 4, weights[k / 2][k % 2 * 2], weights[k / 2][k % 2 * 2 + 1]);
    }
#pragma unroll
    for (int n = 0; n < kColumns / 16; ++n) {
      if (kGuarded && 16 * n >= columns) break;
      float updated[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i) updated[i / 4][i % 4] = sums[2 * n + i / 4][i % 4];
#pragma unroll
      for (int k = 0; k < kKeys / 16; ++k) {
        RightFragment<kTerms> right[2];
        values.load_values(right, 16 * k, 16 * n);
        multiply_add(updated[0], left[k], right[0]);
        multiply_add(updated[1], left[k], right[1]);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (!kGuarded || takes_part[i / 2 % 2]) sums[2 * n + i / 4][i % 4] = updated[i / 4][i % 4];
      }
    }
  }
};

}  // namespace outrider::cuda
