#pragma once

#include <cstdint>

namespace outrider {

// In bytes, and within the limits of this process (ulimit -v, -d) and of its control group.
struct MachineMemory {
  std::uint64_t total;
  std::uint64_t available;
};

MachineMemory machine_memory();

}  // namespace outrider
