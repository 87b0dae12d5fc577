#include "backend/cuda/self_test/self_test.h"

namespace outrider::cuda {

// Kernels that do not run have no results to compare.
std::vector<const KernelInfo*> run_self_test(CudaBackend& /*backend*/) { return {}; }

}  // namespace outrider::cuda
