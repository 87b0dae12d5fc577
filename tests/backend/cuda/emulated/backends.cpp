// In place of fixtures/backends.cpp: an emulated GPU, whose size follows the number of threads.

#include "backend/fixtures/backends.h"

#include <cstdlib>

#include "backend/cuda/backend.h"
#include "backend/cuda/host/options.h"

namespace outrider::testing {

std::vector<BackendMaker> backends_under_test() {
  return {{.name = "cuda",
           .make =
               [](Precision precision, int threads) {
                 setenv("OUTRIDER_EMULATED_SMS", std::to_string(threads * threads).c_str(), 1);
                 // Without the pool, the sanitizer knows the bounds of every buffer.
                 return std::make_unique<cuda::CudaBackend>(precision,
                                                            cuda::DeviceOptions{.pool = false});
               },
           .rounds_attention = true,
           .emulated = true}};
}

std::vector<BackendMaker> matmuls_under_test() { return backends_under_test(); }

}  // namespace outrider::testing
