#pragma once

#include <algorithm>

#include "backend/cuda/matmul/arrival.h"
#include "backend/cuda/matmul/inputs.h"
#include "backend/cuda/matmul/tile.h"
#include "backend/cuda/rowwise/activations.h"

namespace outrider::cuda {

// For a block that has done its part of a tile of the gate or of up. If that completes the two, it
// reads both back, mostly from the L2 cache, and writes their part of the next product's input.
template <class T>
OUTRIDER_DEVICE void activate_tile(const Gating& gating, const Assignment& work, int terms) {
  static_assert(kTileOutputs == kUnitCols, "the tiles cover the input's padding, and no more");
  constexpr int kPairs = kTileOutputs / 2;
  constexpr int kRowStep = T::kThreads / kPairs;
  constexpr int kAtOnce = std::min(8, T::kRows / kRowStep);  // rows whose loads are in flight
  if (!is_last_to_arrive(gating.arrivals + work.tile, gating.blocks)) return;
  const int col = work.first_strip * kStripRows + thread_index() % kPairs * 2;
  const int cols = gating.gate.cols;
  const int end = work.first_row + work.rows;
#pragma unroll 1
  for (int first = work.first_row + thread_index() / kPairs; first < end;
       first += kAtOnce * kRowStep) {
    float gates[kAtOnce][2];
    float ups[kAtOnce][2];
#pragma unroll
    for (int i = 0; i < 2 * kAtOnce; ++i) {
      const int row = first + i / 2 * kRowStep;
      const bool exists = row < end && col + i % 2 < cols;
      gates[i / 2][i % 2] = exists ? row_of(gating.gate, row)[col + i % 2] : 0;
      ups[i / 2][i % 2] = exists ? row_of(gating.up, row)[col + i % 2] : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int row = first + i * kRowStep;
      if (row >= end) continue;
      const float low = activated(gates[i][0], ups[i][0], gating.activation);
      const float high = activated(gates[i][1], ups[i][1], gating.activation);
      if (gating.hidden.data != nullptr) {
        write_pair(gating.hidden, row, col, terms, low, high);
      } else {
        if (col < cols) row_of(gating.gate, row)[col] = low;
        if (col + 1 < cols) row_of(gating.gate, row)[col + 1] = high;
      }
    }
  }
}

}  // namespace outrider::cuda
