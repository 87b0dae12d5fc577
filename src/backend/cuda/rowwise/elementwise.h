#pragma once

#include <cstddef>

#include "backend/cuda/kernel.h"

namespace outrider::cuda {

// out[row, col] = formula.at(row, col), which may read that same element.
template <class Formula>
struct Elementwise {
  static constexpr const char* kName = Formula::kName;
  static constexpr int kThreads = 128;
  static constexpr int kPerThread = 4;
  static constexpr int kPerBlock = kThreads * kPerThread;

  Matrix out;
  Formula formula;

  OUTRIDER_DEVICE void run() const {
    const std::size_t first = static_cast<std::size_t>(block_x()) * kPerBlock;
    const int first_row = static_cast<int>(first / out.cols);
    const unsigned first_col = first % out.cols + thread_index();
    const unsigned cols = out.cols;
    // Every load comes before the first store, so that they are all in flight together.
    float values[kPerThread];
    int rows[kPerThread];
    int columns[kPerThread];
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      const unsigned index = first_col + i * kThreads;
      rows[i] = first_row + static_cast<int>(index / cols);
      columns[i] = static_cast<int>(index % cols);
      values[i] = rows[i] < out.rows ? formula.at(rows[i], columns[i]) : 0;
    }
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (rows[i] < out.rows) row_of(out, rows[i])[columns[i]] = values[i];
    }
  }
};

// The blocks that give each element of `matrix` to one thread.
inline int blocks_for(const Matrix& matrix, int per_block) {
  return static_cast<int>(
      divide_up(static_cast<std::size_t>(matrix.rows) * matrix.cols, per_block));
}

template <class Formula>
void fill(Device& device, Matrix out, const Formula& formula) {
  using Kernel = Elementwise<Formula>;
  launch(device, Kernel{out, formula}, {blocks_for(out, Kernel::kPerBlock)});
}

}  // namespace outrider::cuda
