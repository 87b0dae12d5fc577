#include "backend/cuda/rowwise/elementwise.h"

#include "backend/cuda/backend.h"
#include "backend/cuda/rowwise/activations.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

struct Activate {
  static constexpr const char* kName = "activate";
  Matrix gate;
  Matrix up;
  Activation activation;

  OUTRIDER_DEVICE float at(int row, int col) const {
    return activated(row_of(gate, row)[col], row_of(up, row)[col], activation);
  }
};

struct Add {
  static constexpr const char* kName = "add";
  Matrix x;
  Matrix y;
  float factor;

  OUTRIDER_DEVICE float at(int row, int col) const {
    return fmaf(factor, row_of(y, row)[col], row_of(x, row)[col]);
  }
};

struct ApplyGates {
  static constexpr const char* kName = "multiply";
  Matrix x;
  Matrix gates;
  int covered;
  Gate f;

  OUTRIDER_DEVICE float at(int row, int col) const {
    const float value = row_of(x, row)[col];
    const float gate = row_of(gates, row)[col / covered];
    return value * (f == Gate::kSigmoid ? sigmoid(gate) : f == Gate::kSilu ? silu(gate) : gate);
  }
};

struct Scale {
  static constexpr const char* kName = "scale";
  Matrix x;
  float scale;
  float cap;

  OUTRIDER_DEVICE float at(int row, int col) const {
    const float scaled = scale * row_of(x, row)[col];
    return cap != 0 ? cap * tanhf(scaled / cap) : scaled;
  }
};

struct Assign {
  static constexpr const char* kName = "assign";
  Matrix from;

  OUTRIDER_DEVICE float at(int row, int col) const { return row_of(from, row)[col]; }
};

struct ConvolveBlock {
  static constexpr const char* kName = "convolve_block";
  const StepRow* rows;
  const StepSequence* sequences;
  BlockConvolution convolution;
  Matrix dynamic;
  Matrix in;

  OUTRIDER_DEVICE float at(int row, int col) const {
    const int groups = in.cols / convolution.group;
    const int earlier = row - sequences[rows[row].sequence].first_row;
    float sum = 0;
    for (int t = 0; t < convolution.taps && t <= earlier; ++t) {
      const float weight = convolution.base[t * in.cols + col] +
                           row_of(dynamic, row)[t * groups + col / convolution.group];
      sum = fmaf(weight, row_of(in, row - t)[col], sum);
    }
    return sum;
  }
};

struct CopyRows {
  static constexpr const char* kName = "copy_rows";
  static constexpr int kThreads = 256;
  const RowCopy* copies;
  int width;

  OUTRIDER_DEVICE void run() const {
    const RowCopy copy = copies[block_x()];
    const int col = block_y() * kThreads + thread_index();
    if (col < width) copy.to[col] = copy.from[col];
  }
};

}  // namespace

void CudaBackend::activate(Matrix gate, Matrix up, const Activation& activation, Matrix out) {
  fill(device_, out, Activate{gate, up, activation});
}

void CudaBackend::add(Matrix x, Matrix y, float factor) {
  OUTRIDER_ASSERT(x.rows == y.rows && x.cols == y.cols);
  fill(device_, x, Add{x, y, factor});
}

void CudaBackend::multiply(Matrix x, Matrix gates, Gate f) {
  OUTRIDER_ASSERT(x.rows == gates.rows && x.cols % gates.cols == 0);
  fill(device_, x, ApplyGates{x, gates, x.cols / gates.cols, f});
}

void CudaBackend::scale(Matrix x, float scale, float cap) {
  fill(device_, x, Scale{x, scale, cap});
}

void CudaBackend::assign(Matrix to, Matrix from) {
  OUTRIDER_ASSERT(to.rows == from.rows && to.cols == from.cols);
  fill(device_, to, Assign{from});
}

void CudaBackend::copy_rows(std::span<const RowCopy> copies, int width) {
  launch(device_, CopyRows{copies.data(), width},
         {static_cast<int>(copies.size()), divide_up(width, CopyRows::kThreads)});
}

void CudaBackend::convolve_block(const StepView& step, const BlockConvolution& convolution,
                                 Matrix dynamic, Matrix in, Matrix out) {
  fill(device_, out,
       ConvolveBlock{step.rows.data(), step.sequences.data(), convolution, dynamic, in});
}

}  // namespace outrider::cuda
