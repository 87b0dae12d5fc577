#include "cublas_product.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace outrider {
namespace {

constexpr std::size_t kWorkspaceBytes = 32 << 20;
constexpr int kAlgorithms = 4;
constexpr int kRuns = 3;

void check(cudaError_t status) {
  if (status != cudaSuccess) fail("CUDA: {}", cudaGetErrorString(status));
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt: {}", cublasLtGetStatusString(status));
}

}  // namespace

// To the library, matrices lie by columns: outᵀ = (Wᵀ)ᵀ inᵀ.
CublasProduct::CublasProduct(Backend& backend, Problem problem)
    : problem_(std::move(problem)), workspace_(backend.allocate(kWorkspaceBytes)) {
  const auto& [rows, outputs, cols, in, weights, out] = problem_;
  const cublasOperation_t transposed = CUBLAS_OP_T;
  check(cublasLtMatmulDescInit(&operation_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  check(cublasLtMatmulDescSetAttribute(&operation_, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                       sizeof transposed));
  check(cublasLtMatrixLayoutInit(&weight_layout_, CUDA_R_16BF, cols, outputs, cols));
  check(cublasLtMatrixLayoutInit(&in_layout_, CUDA_R_16BF, cols, rows, cols));
  check(cublasLtMatrixLayoutInit(&out_layout_, CUDA_R_32F, outputs, rows, outputs));
  check(cudaDeviceSynchronize());
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  check(cublasLtCreate(&handle_));
}

CublasProduct::~CublasProduct() {
  cublasLtDestroy(handle_);
  cudaStreamDestroy(stream_);
}

double CublasProduct::best_seconds(int calls) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference));
  check(cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &kWorkspaceBytes, sizeof kWorkspaceBytes));
  cublasLtMatmulHeuristicResult_t suggested[kAlgorithms];
  int count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle_, &operation_, &weight_layout_, &in_layout_,
                                       &out_layout_, &out_layout_, &preference, kAlgorithms,
                                       suggested, &count));
  if (count == 0) fail("cuBLASLt has no algorithm for this shape");
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < count; ++i) best = std::min(best, seconds(suggested[i].algo, calls));
  return best;
}

double CublasProduct::seconds(const cublasLtMatmulAlgo_t& algorithm, int calls) {
  const auto multiply = [&](int call) {
    const float one = 1;
    const float zero = 0;
    check(cublasLtMatmul(handle_, &operation_, &one,
                         problem_.weights[call % problem_.weights.size()], &weight_layout_,
                         problem_.in, &in_layout_, &zero, problem_.out, &out_layout_, problem_.out,
                         &out_layout_, &algorithm, workspace_.get(), kWorkspaceBytes, stream_));
  };
  multiply(0);  // loads the kernel
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
  for (int call = 0; call < calls; ++call) multiply(call);
  check(cudaStreamEndCapture(stream_, &graph));
  check(cudaGraphInstantiate(&runnable, graph, 0));
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < kRuns; ++run) {
    const Stopwatch stopwatch;
    check(cudaGraphLaunch(runnable, stream_));
    check(cudaStreamSynchronize(stream_));
    best = std::min(best, stopwatch.seconds() / calls);
  }
  check(cudaGraphExecDestroy(runnable));
  check(cudaGraphDestroy(graph));
  return best;
}

}  // namespace outrider
