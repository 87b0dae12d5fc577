#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/backend.h"

namespace outrider {

struct CpuOptions {
  Precision precision = Precision::kBFloat16;
  int threads = 0;  // 0: every core that the process may use
  std::string isa;  // a kernel set; if empty, OUTRIDER_ISA's, or else the fastest here
};

// Throws an Error if the kernel set is unknown or this processor lacks it.
std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options);

// The name of the kernel set that make_cpu_backend() looks for.
std::string wanted_kernel_set(const CpuOptions& options);

// The kernel sets that this processor can run, slowest first.
std::vector<std::string> available_kernel_sets();

}  // namespace outrider
