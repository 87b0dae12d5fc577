#pragma once

#include "backend/cuda/kernel.h"

namespace outrider::cuda {

// Whether this block is the last of `blocks` to get here. If so, it sees what the others wrote,
// and the counter is zero again. Overwrites the first int of shared memory.
OUTRIDER_DEVICE bool is_last_to_arrive(int* counter, int blocks) {
  int& arrived = *shared_as<int>();
  sync_block();
  if (thread_index() == 0) {
    arrived = arrive(counter);
    if (arrived == blocks) *counter = 0;
  }
  sync_block();
  return arrived == blocks;
}

}  // namespace outrider::cuda
