#pragma once

#include "backend/cuda/device.h"

namespace outrider::cuda {

// What attention, the recurrences and sampling keep between calls.
struct AttentionState {
  explicit AttentionState(Device& /*device*/) {}
};

}  // namespace outrider::cuda
