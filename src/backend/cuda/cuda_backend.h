#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/machine_memory.h"
#include "ops/backend.h"

struct CUstream_st;

// These functions exist in every build. One without CUDA finds no GPU, and says why.
namespace outrider {
namespace cuda {
class Recording;
}

struct GpuInfo {
  std::string name;
  int capability;  // 90 for sm_90
  int multiprocessors;
  std::uint64_t shared_bytes;  // the most for one block
  std::uint64_t memory_bytes;
  bool unified;  // its memory is the host's
};

struct GpuList {
  std::vector<GpuInfo> gpus;  // by ordinal
  std::string why_none;
  bool is_fault = false;  // there is a driver, so a GPU was probably meant to work
};

GpuList find_gpus();

// What weights and state can take. Throws an Error if the GPU cannot be used.
MachineMemory gpu_memory(int ordinal);

struct CudaOptions {
  Precision precision = Precision::kBFloat16;
  int ordinal = 0;
  bool self_test = true;
};

// Throws an Error if the GPU cannot be used, or if a kernel fails the self-test. If that passes
// only without graphs and overlap, the back end does without them, and warns.
std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options);

// A back end whose ops plan their launches for that GPU, and throw an Error for any size that its
// kernels cannot take, but run nothing. It takes no memory, reads no weight, and downloads zeros.
std::unique_ptr<Backend> make_cuda_rehearsal(Precision precision, int ordinal);

// How many bytes a second a CUDA back end's GPU can read.
double measure_gpu_bandwidth(Backend& backend);

// Lets another library put work on a CUDA back end's stream, in order with its ops.
void on_cuda_stream(Backend& backend, FunctionRef<void(CUstream_st*)> operation);

// Captures such work without running it. Null if OUTRIDER_CUDA_DISABLE forbids that; throws an
// Error if CUDA cannot. The back end must outlive the result.
std::shared_ptr<const cuda::Recording> record_on_cuda_stream(
    Backend& backend, FunctionRef<void(CUstream_st*)> operation);
// Queues it like an op, so that it can run inside a graph.
void replay_on_cuda_stream(Backend& backend, const cuda::Recording& recording);
// Starts the replays that are still queued, without waiting for them.
void send_cuda_replays(Backend& backend);

}  // namespace outrider
