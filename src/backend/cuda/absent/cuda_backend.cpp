// What a build without CUDA has in place of the back end.

#include "backend/cuda/cuda_backend.h"

#include "base/error.h"

namespace outrider {
namespace {

constexpr const char* kAbsent = "this build has no CUDA back end";

}  // namespace

GpuList find_gpus() { return {.why_none = kAbsent}; }
MachineMemory gpu_memory(int /*ordinal*/) { fail(kAbsent); }
std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& /*options*/) { fail(kAbsent); }
std::unique_ptr<Backend> make_cuda_rehearsal(Precision /*precision*/, int /*ordinal*/) {
  fail(kAbsent);
}
double measure_gpu_bandwidth(Backend& /*backend*/) { fail(kAbsent); }
void on_cuda_stream(Backend& /*backend*/, FunctionRef<void(CUstream_st*)> /*operation*/) {
  fail(kAbsent);
}
std::shared_ptr<const cuda::Recording> record_on_cuda_stream(
    Backend& /*backend*/, FunctionRef<void(CUstream_st*)> /*operation*/) {
  fail(kAbsent);
}
void replay_on_cuda_stream(Backend& /*backend*/, const cuda::Recording& /*recording*/) {
  fail(kAbsent);
}
void send_cuda_replays(Backend& /*backend*/) { fail(kAbsent); }

}  // namespace outrider
