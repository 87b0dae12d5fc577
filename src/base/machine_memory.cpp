#include "base/machine_memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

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
  // Inside a container these are its own; "max" means no limit, and fails to parse.
  for (const char* file :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::uint64_t limit = 0; std::ifstream(file) >> limit) {
      memory = {std::min(memory.total, limit), std::min(memory.available, limit)};
    }
  }
  return memory;
}

}  // namespace outrider
