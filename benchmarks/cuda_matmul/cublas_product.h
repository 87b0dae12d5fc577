#pragma once

#include <cublasLt.h>

#include <vector>

#include "ops/backend.h"

namespace outrider {

// The yardstick: out = in Wᵀ by cuBLASLt, with BF16 operands and a float32 result.
class CublasProduct {
 public:
  // `weights` are copies of W [outputs, cols], which calls take in turn. All memory is the GPU's.
  struct Problem {
    int rows;
    int outputs;
    int cols;
    const void* in;
    std::vector<const void*> weights;
    float* out;
  };

  CublasProduct(Backend& backend, Problem problem);
  CublasProduct(const CublasProduct&) = delete;
  CublasProduct& operator=(const CublasProduct&) = delete;
  ~CublasProduct();

  // Of one call, by the fastest algorithm that the library suggests, in a graph of `calls` calls.
  double best_seconds(int calls);

 private:
  double seconds(const cublasLtMatmulAlgo_t& algorithm, int calls);

  Problem problem_;
  Buffer workspace_;
  cudaStream_t stream_ = nullptr;
  cublasLtHandle_t handle_ = nullptr;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t weight_layout_{};
  cublasLtMatrixLayoutOpaque_t in_layout_{};
  cublasLtMatrixLayoutOpaque_t out_layout_{};
};

}  // namespace outrider
