#pragma once

#include <vector>

#include "backend/cpu/kernel_sets.h"

namespace outrider::testing {

// The AVX-512 and AMX sets, compiled over instructions.h. The first has all that the others have,
// but for their dot products. Empty unless the build is for x86-64.
std::vector<cpu::KernelSet> modelled_kernel_sets();

}  // namespace outrider::testing
