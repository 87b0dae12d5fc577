#include "base/machine_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

#include "base/control_groups.h"

namespace outrider {
namespace {

// A line "NAME: N kB" of a file under /proc, in bytes.
std::optional<std::uint64_t> reported_bytes(const char* path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::uint64_t kibibytes = 0; word == name && file >> kibibytes) return kibibytes << 10;
  }
  return std::nullopt;
}

}  // namespace

MachineMemory machine_memory() {
  const auto total = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  MachineMemory memory{total, reported_bytes("/proc/meminfo", "MemAvailable:").value_or(total)};
  const auto keep_within = [&](std::uint64_t limit, std::string_view use) {
    const std::uint64_t used = reported_bytes("/proc/self/status", use).value_or(0);
    memory = {std::min(memory.total, limit),
              std::min(memory.available, limit - std::min(used, limit))};
  };
  if (const auto limit = ControlGroups().memory_limit()) keep_within(*limit, "RssAnon:");
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) keep_within(limit.rlim_cur, "VmSize:");
  if (rlimit limit{}; getrlimit(RLIMIT_DATA, &limit) == 0) keep_within(limit.rlim_cur, "VmData:");
  return memory;
}

}  // namespace outrider
