#pragma once

#include <cstddef>

#include "backend/cuda/kernel.h"
#include "ops/arguments.h"

namespace outrider::cuda {

// A run up to this wide is summed in a warp's 32 strands, and a wider one in this many.
constexpr int kNormStrands = 512;
constexpr std::size_t kNormSharedBytes = kNormStrands / kWarpSize * sizeof(float);

// The threads that norm one run: a warp, or a whole block with kNormSharedBytes. Column c belongs
// to strand c % kStrands. The strands fix the order of a sum, and the threads have no bearing on
// it.
template <int kStrands, int kThreads = kStrands>
class NormTeam {
 public:
  // to = norm(from), plus `base` if that is set. A thread touches only its own columns of each.
  OUTRIDER_DEVICE static void apply(const float* from, const Norm& norm, const float* base,
                                    float* to) {
    const auto add = [](float sum, float value) { return sum + value; };
    const float mean = norm.centered ? average(from, norm.width, add) : 0;
    const auto add_square = [&](float sum, float value) {
      return fmaf(value - mean, value - mean, sum);
    };
    const float factor = 1 / sqrtf(average(from, norm.width, add_square) + norm.epsilon);
#pragma unroll 1
    for (int first = member(); first < norm.width; first += kAtOnce * kThreads) {
      float results[kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int col = first + i * kThreads;
        const bool exists = col < norm.width;
        const float value = exists ? from[col] : 0;
        const float weight = exists && norm.weight != nullptr ? norm.weight[col] : 1;
        const float bias = exists && norm.bias != nullptr ? norm.bias[col] : 0;
        const float before = exists && base != nullptr ? base[col] : -0.0F;  // keeps a zero's sign
        results[i] = before + fmaf((value - mean) * factor, weight, bias);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < norm.width) to[first + i * kThreads] = results[i];
      }
    }
  }

  // Does all that `job` asks of the run that starts at this row and column.
  OUTRIDER_DEVICE static void apply(const Normalization& job, int row, int col) {
    float* const in = row_of(job.in, row) + col;
    if (job.addend.cols > 0) apply(row_of(job.addend, row) + col, job.addend_norm, in, in);
    apply(in, job.norm, nullptr, row_of(job.out, row) + col);
  }

 private:
  static constexpr int kOwnStrands = kStrands / kThreads;
  static constexpr int kAtOnce = kThreads == kWarpSize ? 4 : 8;  // columns in flight together

  OUTRIDER_DEVICE static int member() { return thread_index() % kThreads; }

  template <class Add>
  OUTRIDER_DEVICE static float average(const float* from, int width, Add add) {
    float sums[kOwnStrands] = {};
#pragma unroll 1
    for (int first = member(); first < width; first += kAtOnce * kThreads) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const bool exists = first + i * kThreads < width;
        const float value = exists ? from[first + i * kThreads] : 0;
        float& sum = sums[i % kOwnStrands];
        sum = exists ? add(sum, value) : sum;
      }
    }
    return total_of(sums) / static_cast<float>(width);
  }

  OUTRIDER_DEVICE static float total_of(const float (&sums)[kOwnStrands]) {
    if constexpr (kStrands == kWarpSize) {
      return warp_sum(sums[0]);
    } else {
      float* const of_warps = shared_as<float>();
#pragma unroll
      for (int i = 0; i < kOwnStrands; ++i) {
        const float sum = warp_sum(sums[i]);
        if (lane_index() == 0) of_warps[i * (kThreads / kWarpSize) + warp_index()] = sum;
      }
      sync_block();
      float total = 0;
#pragma unroll
      for (int warp = 0; warp < kStrands / kWarpSize; ++warp) total += of_warps[warp];
      sync_block();
      return total;
    }
  }
};

}  // namespace outrider::cuda
