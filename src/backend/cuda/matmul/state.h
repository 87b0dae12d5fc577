#pragma once

#include "backend/cuda/device.h"

namespace outrider::cuda {

// What the ops on weights keep between calls.
struct MatmulState {
  explicit MatmulState(Device& /*device*/) {}
};

}  // namespace outrider::cuda
