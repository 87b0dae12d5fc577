#include "backend/cuda/backend.h"
#include "backend/cuda/kernel.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

constexpr int kHeld = 16;  // values that a thread keeps in registers; any more are read again

// A team of threads takes one run: a warp, or the whole block.
template <int kTeam>
struct Normalize {
  static constexpr const char* kName = "norm";
  static constexpr int kThreads = kTeam == kWarpSize ? 2 * kWarpSize : kTeam;
  static constexpr int kTeams = kThreads / kTeam;
  static constexpr int kWarps = kTeam / kWarpSize;
  static constexpr std::size_t kSharedBytes = 2 * kWarps * sizeof(float);

  Matrix in;
  Matrix out;
  Norm norm;

  // Each `pass` has its own shared memory, which spares a barrier.
  OUTRIDER_DEVICE static float team_sum(float value, int pass) {
    value = warp_sum(value);
    if constexpr (kWarps > 1) {
      float* const sums = shared_as<float>() + pass * kWarps;
      if (lane_index() == 0) sums[warp_index()] = value;
      sync_block();
      value = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) value += sums[warp];
    }
    return value;
  }

  OUTRIDER_DEVICE float weight_of(int col) const {
    return norm.weight != nullptr ? norm.weight[col] : 1;
  }

  OUTRIDER_DEVICE void run() const {
    const int width = norm.width;
    const int runs = in.cols / width;
    const int index = block_x() * kTeams + thread_index() / kTeam;
    if (index >= in.rows * runs) return;
    const float* const from = row_of(in, index / runs) + index % runs * width;
    float* const to = row_of(out, index / runs) + index % runs * width;
    const int first = thread_index() % kTeam;

    float values[kHeld];
    float weights[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int col = first + i * kTeam;
      values[i] = col < width ? from[col] : 0;
      weights[i] = col < width ? weight_of(col) : 0;
    }
    const auto for_each_value = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (first + i * kTeam < width) visit(first + i * kTeam, values[i], weights[i]);
      }
#pragma unroll 1
      for (int col = first + kHeld * kTeam; col < width; col += kTeam) {
        visit(col, from[col], weight_of(col));
      }
    };

    float mean = 0;
    if (norm.centered) {
      for_each_value([&](int, float value, float) { mean += value; });
      mean = team_sum(mean, 0) / static_cast<float>(width);
    }
    float squares = 0;
    for_each_value(
        [&](int, float value, float) { squares = fmaf(value - mean, value - mean, squares); });
    const float factor = 1 / sqrtf(team_sum(squares, 1) / static_cast<float>(width) + norm.epsilon);
    for_each_value([&](int col, float value, float weight) {
      to[col] = fmaf((value - mean) * factor, weight, norm.bias != nullptr ? norm.bias[col] : 0);
    });
  }
};

template <int kTeam>
void normalize(Device& device, Matrix in, const Norm& norm, Matrix out) {
  using Kernel = Normalize<kTeam>;
  const int runs = in.rows * (in.cols / norm.width);
  launch(device, Kernel{in, out, norm}, {divide_up(runs, Kernel::kTeams)}, Kernel::kSharedBytes);
}

}  // namespace

void CudaBackend::norm(Matrix in, const Norm& norm, Matrix out) {
  OUTRIDER_ASSERT(in.rows == out.rows && in.cols == out.cols && in.cols % norm.width == 0);
  if (norm.width <= kHeld * kWarpSize) return normalize<kWarpSize>(device_, in, norm, out);
  normalize<512>(device_, in, norm, out);
}

}  // namespace outrider::cuda
