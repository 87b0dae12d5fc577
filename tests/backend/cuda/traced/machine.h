#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "backend/cuda/traced/trace.h"

// The state behind the stand-ins, which only one thread may call.
namespace outrider::traced {

// The GPUs are H100s.
constexpr int kGpus = 8;
constexpr int kMultiprocessors = 132;
constexpr std::size_t kSharedBytes = 227 << 10;
constexpr std::size_t kMemoryBytes = std::size_t{80} << 30;

// Blocks of memory that lie apart.
class Blocks {
 public:
  void add(const void* start, std::size_t bytes);
  std::size_t remove(const void* start);  // its size, or 0 if no block starts there
  bool holds(const void* start, std::size_t bytes) const;
  std::size_t total_bytes() const { return total_bytes_; }

 private:
  std::map<const std::byte*, std::size_t> sizes_;
  std::size_t total_bytes_ = 0;
};

struct Kernel {
  std::string name;
  std::size_t most_shared_bytes = 48 << 10;  // until it asks for more
};

enum class Fault : std::uint8_t {
  kNone,
  kCapture,       // NCCL refuses to be captured
  kNesting,       // CUDA refuses a graph within a graph
  kOnesForZeros,  // in downloads
};

// What a test may change.
struct Settings {
  Fault fault = Fault::kNone;
  int capability = 90;
  int nccl_version = 22809;
};

struct Machine {
  Settings settings;
  Trace trace;
  Blocks device_memory;
  Blocks pinned_memory;
  std::map<const void*, Kernel> kernels;  // by handle
  std::string last_refusal;
};

Machine& machine();

// The result of a call that CUDA would not allow. cudaGetErrorString() then gives the reason.
cudaError_t refuse(std::string reason);

// Puts a collective on the stream, for NCCL's stand-in. A graph that captures it keeps `held`.
cudaError_t launch_collective(cudaStream_t stream, std::shared_ptr<const void> held);

}  // namespace outrider::traced
