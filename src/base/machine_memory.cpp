#include "base/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/control_groups.h"

namespace outrider {

MachineMemory machine_memory() {
  const auto total = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  MachineMemory memory{total, total};
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (std::uint64_t kibibytes = 0; word == "MemAvailable:" && meminfo >> kibibytes) {
      memory.available = kibibytes << 10;
    }
  }
  if (const auto limit = ControlGroups().memory_limit()) {
    memory = {std::min(memory.total, *limit), std::min(memory.available, *limit)};
  }
  return memory;
}

}  // namespace outrider
