#include "backend/cuda/cuda_backend.h"

#include "backend/cuda/backend.h"
#include "backend/cuda/host/options.h"
#include "backend/cuda/host/runtime.h"
#include "backend/cuda/self_test/self_test.h"
#include "base/error.h"

namespace outrider {

cuda::CudaBackend::CudaBackend(Precision precision, const DeviceOptions& options)
    : precision_(precision),
      device_(options),
      description_(fmt::format("cuda ({}, sm_{})", find_gpus().gpus.at(options.ordinal).name,
                               device_.facts().capability)),
      matmul_(device_, options.prefetch) {}

MachineMemory gpu_memory(int ordinal) {
  {
    cuda::Device device({ordinal});  // one kernel shows whether this build has code for it
    device.zero(device.allocate(1).get(), 1);
    device.wait();
  }
  cuda::Gpu gpu(ordinal);
  // With unified memory, CUDA counts the page cache as used and knows nothing of control groups.
  if (gpu.info().unified) return machine_memory();
  return {gpu.info().memory_bytes, gpu.free_bytes()};
}

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options) {
  auto backend = std::make_unique<cuda::CudaBackend>(
      options.precision, cuda::options_from_environment(options.ordinal));
  if (options.self_test) cuda::run_self_test(*backend);
  return backend;
}

void on_cuda_stream(Backend& backend, FunctionRef<void(CUstream_st*)> operation) {
  dynamic_cast<cuda::CudaBackend&>(backend).device().enqueue_foreign(operation);
}

}  // namespace outrider
