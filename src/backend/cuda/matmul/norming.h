#pragma once

#include "backend/cuda/matmul/arrival.h"
#include "backend/cuda/matmul/product.h"
#include "backend/cuda/rowwise/norm.h"

namespace outrider::cuda {

// For a block that has done its part of a launch of `blocks`. The last one norms the rows, with the
// sums of the norm's own kernel.
template <class T>
OUTRIDER_DEVICE void norm_rows(const Norming& norming, int blocks) {
  if (!is_last_to_arrive(norming.arrivals, blocks)) return;
  sync_block();  // the sums go where the arrivals' count was
  const Normalization& job = norming.job;
#pragma unroll 1
  for (int row = 0; row < job.in.rows; ++row) {
    if (job.norm.width > kNormStrands) {
      NormTeam<kNormStrands, T::kThreads>::apply(job, row, 0);
    } else if (warp_index() == 0) {
      NormTeam<kWarpSize>::apply(job, row, 0);
    }
  }
}

}  // namespace outrider::cuda
