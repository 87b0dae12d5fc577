#include "backend/cuda/backend.h"
#include "backend/cuda/recurrences/path.h"
#include "backend/cuda/rowwise/activations.h"

namespace outrider::cuda {
namespace {

// A block has 32 channels of one sequence. A row reads only lower rows, so taking them from the
// last to the first lets the output replace the input. The state is [taps - 1, channels], oldest
// first, and stands for the rows before the sequence's first.
struct Convolve {
  static constexpr const char* kName = "convolve";
  static constexpr int kThreads = 256;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kWarpRows = 8;  // whose reads are in flight together
  StepView step;
  Convolution convolution;
  Matrix in;
  Matrix out;

  OUTRIDER_DEVICE void run() const {
    const StepSequence sequence = step.sequences.data()[block_x()];
    const Paths paths(step, sequence);
    const int taps = convolution.taps;
    const int channel = block_y() * kWarpSize + lane_index();
    const bool real = channel < in.cols;
    float* state = reinterpret_cast<float*>(sequence.recurrent + convolution.state_offset);
    const auto input = [&](int row) {
      const int remembered = taps - 1 + row - sequence.first_row;
      return row < sequence.first_row ? state[remembered * in.cols + channel]
                                      : row_of(in, row)[channel];
    };

    float* next_state = shared_as<float>() + lane_index();
    for (int t = warp_index(); real && t < taps - 1; t += kWarps) {
      next_state[t * kWarpSize] = input(paths.first_draft() - (taps - 1) + t);
    }
    for (int end = paths.end(); end > sequence.first_row; end -= kWarps * kWarpRows) {
      const int last = end - 1 - warp_index();
      const auto is_row = [&](int i) { return real && last - i * kWarps >= sequence.first_row; };
      int rows[kWarpRows];
      float sums[kWarpRows] = {};
#pragma unroll
      for (int i = 0; i < kWarpRows; ++i) rows[i] = last - i * kWarps;
      for (int t = taps - 1; is_row(0) && t >= 0; --t) {
        const float weight = convolution.weights[channel * taps + t];
#pragma unroll
        for (int i = 0; i < kWarpRows; ++i) {
          if (!is_row(i)) continue;
          sums[i] = fmaf(weight, input(rows[i]), sums[i]);
          rows[i] = paths.before(rows[i]);
        }
      }
      sync_block();
#pragma unroll
      for (int i = 0; i < kWarpRows; ++i) {
        if (is_row(i)) row_of(out, last - i * kWarps)[channel] = silu(sums[i]);
      }
    }
    if (sequence.certain_rows == 0) return;
    for (int t = warp_index(); real && t < taps - 1; t += kWarps) {
      state[t * in.cols + channel] = next_state[t * kWarpSize];
    }
  }
};

}  // namespace

void CudaBackend::convolve(const StepView& step, const Convolution& convolution, Matrix in,
                           Matrix out) {
  launch(device_, Convolve{step, convolution, in, out},
         {static_cast<int>(step.sequences.size()), divide_up(in.cols, kWarpSize)},
         sizeof(float) * kWarpSize * (convolution.taps - 1));
}

}  // namespace outrider::cuda
