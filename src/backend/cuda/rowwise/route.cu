#include "backend/cuda/backend.h"
#include "backend/cuda/kernel.h"
#include "backend/cuda/rowwise/activations.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

// A block takes a row. An expert's rank is the number of those that beat it, which takes no rounds
// of selection and no barrier for each.
struct Route {
  static constexpr const char* kName = "route";
  static constexpr int kThreads = 256;
  Matrix logits;
  Routing routing;
  Indices chosen;
  Matrix weights;

  // Every warp works the softmax's terms out for itself.
  OUTRIDER_DEVICE void score(float* shares, float* keys) const {
    const float* const row = row_of(logits, block_x());
    if (warp_index() * kWarpSize >= logits.cols) return;
    float largest = -INFINITY;
    float sum = 0;
    if (!routing.sigmoid) {
      for (int e = lane_index(); e < logits.cols; e += kWarpSize) largest = fmaxf(largest, row[e]);
      largest = warp_max(largest);
      for (int e = lane_index(); e < logits.cols; e += kWarpSize) sum += expf(row[e] - largest);
      sum = warp_sum(sum);
    }
    for (int e = thread_index(); e < logits.cols; e += kThreads) {
      const float share = routing.sigmoid ? sigmoid(row[e]) : expf(row[e] - largest) / sum;
      shares[e] = share;
      keys[e] = fmaxf(routing.bias != nullptr ? share + routing.bias[e] : share, -INFINITY);
    }
  }

  OUTRIDER_DEVICE void run() const {
    float* const shares = shared_as<float>();
    float* const keys = shares + logits.cols;  // never NaN
    int* const best = reinterpret_cast<int*>(keys + logits.cols);
    score(shares, keys);
    sync_block();
    for (int e = thread_index(); e < logits.cols; e += kThreads) {
      const float key = keys[e];
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < logits.cols; ++other) {
        rank += other < e ? keys[other] >= key : keys[other] > key;
      }
      if (rank < chosen.cols) best[rank] = e;
    }
    sync_block();
    for (int k = thread_index(); k < chosen.cols; k += kThreads) {
      int place = 0;
      float sum = 1e-20F;
      for (int other = 0; other < chosen.cols; ++other) {
        place += best[other] < best[k];
        sum += shares[best[other]];
      }
      row_of(chosen, block_x())[place] = best[k];
      row_of(weights, block_x())[place] =
          routing.scale * shares[best[k]] / (routing.normalize ? sum : 1);
    }
  }
};

}  // namespace

void CudaBackend::route(Matrix logits, const Routing& routing, Indices chosen, Matrix weights) {
  OUTRIDER_ASSERT(chosen.cols <= logits.cols);
  launch(device_, Route{logits, routing, chosen, weights}, {logits.rows},
         2 * sizeof(float) * logits.cols + sizeof(int) * chosen.cols);
}

}  // namespace outrider::cuda
