#pragma once

#include <vector>

#include "backend/cuda/backend.h"

namespace outrider::cuda {

// Compares every kernel with the reference back end on a small case. Returns the launches that it
// made. The Error for a mismatch names the op and its kernels.
std::vector<const KernelInfo*> run_self_test(CudaBackend& backend);

}  // namespace outrider::cuda
