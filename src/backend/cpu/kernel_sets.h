#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/backend_core.h"

namespace outrider::cpu {

struct KernelSet {
  std::string_view name;
  bool available;  // on this processor
  BackendFactory* make_backend;
  MatmulKernels matmul;
};

// Every set of this architecture, slowest first.
std::vector<KernelSet> kernel_sets();

}  // namespace outrider::cpu

// Declares what a kernel set's namespace may define.
#define OUTRIDER_DECLARE_KERNEL_SET(set) \
  OUTRIDER_DECLARE_MATMUL_KERNELS(set)   \
  namespace outrider::cpu::set {         \
  BackendFactory make_backend;           \
  }
