#include "cli/flags/version.h"

#include <fmt/format.h>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "base/progress.h"

namespace outrider {

std::string describe_version() {
  std::string text = fmt::format("outrider {}\nCPU kernel sets: {}", OUTRIDER_VERSION,
                                 fmt::join(available_kernel_sets(), ", "));
  const GpuList list = find_gpus();
  if (list.gpus.empty()) text += "\nGPUs: none; " + list.why_none;
  for (std::size_t i = 0; i < list.gpus.size(); ++i) {
    const GpuInfo& gpu = list.gpus[i];
    text += fmt::format("\nGPU {}: {} (sm_{}, {})", i, gpu.name, gpu.capability,
                        format_bytes(gpu.memory_bytes));
  }
  return text;
}

}  // namespace outrider
