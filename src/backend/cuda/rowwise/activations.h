#pragma once

#include "backend/cuda/kernel.h"
#include "ops/arguments.h"

namespace outrider::cuda {

OUTRIDER_DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
OUTRIDER_DEVICE float silu(float x) { return x / (1 + expf(-x)); }

// Unlike fminf, it does not hide a NaN.
OUTRIDER_DEVICE float at_most(float x, float limit) { return x > limit ? limit : x; }

OUTRIDER_DEVICE float activated(float gate, float up, const Activation& activation) {
  const float limit = activation.limit == 0 ? INFINITY : activation.limit;
  const bool after = activation.clamp_after_silu;
  const float opened = silu(after ? gate : at_most(gate, limit));
  return (after ? at_most(opened, limit) : opened) * at_most(-at_most(-up, limit), limit);
}

}  // namespace outrider::cuda
