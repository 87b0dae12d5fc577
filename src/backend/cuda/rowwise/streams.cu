#include "backend/cuda/backend.h"
#include "backend/cuda/rowwise/activations.h"
#include "backend/cuda/rowwise/elementwise.h"

namespace outrider::cuda {
namespace {

// A warp takes a row. Each pass over C reads one copy in shared memory and writes the other.
struct WeighStreams {
  static constexpr const char* kName = "weigh_streams";
  static constexpr int kThreads = kWarpSize;
  StreamMixing mixing;
  Matrix weights;

  OUTRIDER_DEVICE float logit(const float* m, int part, int i) const {
    return fmaf(mixing.scale[part], m[i], mixing.base[i]);
  }

  OUTRIDER_DEVICE void softmax_rows(const float* from, float* to) const {
    const int n = mixing.streams;
    for (int i = lane_index(); i < n * n; i += kWarpSize) {
      const float* const line = from + i / n * n;
      float largest = line[0];
      for (int j = 1; j < n; ++j) largest = fmaxf(largest, line[j]);
      float sum = 0;
      for (int j = 0; j < n; ++j) sum += expf(line[j] - largest);
      to[i] = expf(from[i] - largest) / sum + mixing.epsilon;
    }
    sync_warp();
  }

  OUTRIDER_DEVICE void balance(const float* from, float* to, bool columns) const {
    const int n = mixing.streams;
    for (int i = lane_index(); i < n * n; i += kWarpSize) {
      const float* const line = from + (columns ? i % n : i / n * n);
      float sum = mixing.epsilon;
      for (int j = 0; j < n; ++j) sum += line[columns ? j * n : j];
      to[i] = from[i] / sum;
    }
    sync_warp();
  }

  OUTRIDER_DEVICE void run() const {
    const int n = mixing.streams;
    float* const m = row_of(weights, block_x());
    float* const c = shared_as<float>();
    float* const other = c + n * n;
    for (int i = lane_index(); i < n * n; i += kWarpSize) c[i] = logit(m, 2, 2 * n + i);
    for (int i = lane_index(); i < 2 * n; i += kWarpSize) {
      const float share = sigmoid(logit(m, i / n, i));
      m[i] = i < n ? share + mixing.epsilon : 2 * share;
    }
    sync_warp();
    softmax_rows(c, other);
    balance(other, c, true);
    for (int iteration = 1; iteration < mixing.iterations; ++iteration) {
      balance(c, other, false);
      balance(other, c, true);
    }
    for (int i = lane_index(); i < n * n; i += kWarpSize) m[2 * n + i] = c[i];
  }
};

struct ReadStreams {
  static constexpr const char* kName = "read_streams";
  Matrix streams;
  Matrix weights;
  int count;
  int width;

  OUTRIDER_DEVICE float at(int row, int col) const {
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < count; ++i) {
      sum = fmaf(row_of(weights, row)[i], row_of(streams, row)[i * width + col], sum);
    }
    return sum;
  }
};

// A thread takes one column of every stream, and keeps the old values in shared memory.
struct WriteStreams {
  static constexpr const char* kName = "write_streams";
  static constexpr int kThreads = 128;
  Matrix streams;
  Matrix weights;
  Matrix update;

  OUTRIDER_DEVICE void run() const {
    const int width = update.cols;
    const int n = streams.cols / width;
    const int col = block_y() * kThreads + thread_index();
    if (col >= width) return;
    float* const column = row_of(streams, block_x()) + col;
    float* const before = shared_as<float>() + thread_index();
    const float* const post = row_of(weights, block_x()) + n;
    const float* const mix = post + n;
    const float change = row_of(update, block_x())[col];
#pragma unroll 4
    for (int i = 0; i < n; ++i) before[i * kThreads] = column[i * width];
    for (int j = 0; j < n; ++j) {
      float sum = post[j] * change;
#pragma unroll 4
      for (int i = 0; i < n; ++i) sum = fmaf(mix[i * n + j], before[i * kThreads], sum);
      column[j * width] = sum;
    }
  }
};

}  // namespace

void CudaBackend::weigh_streams(const StreamMixing& mixing, Matrix weights) {
  launch(device_, WeighStreams{mixing, weights}, {weights.rows},
         2 * sizeof(float) * mixing.streams * mixing.streams);
}

void CudaBackend::read_streams(Matrix streams, Matrix weights, Matrix out) {
  fill(device_, out, ReadStreams{streams, weights, streams.cols / out.cols, out.cols});
}

void CudaBackend::write_streams(Matrix streams, Matrix weights, Matrix update) {
  constexpr int kThreads = WriteStreams::kThreads;
  launch(device_, WriteStreams{streams, weights, update},
         {streams.rows, divide_up(update.cols, kThreads)},
         sizeof(float) * kThreads * (streams.cols / update.cols));
}

}  // namespace outrider::cuda
