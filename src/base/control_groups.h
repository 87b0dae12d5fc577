#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace outrider {

// The tightest limits on a process's control groups (v1 or v2) and their ancestors, as a container,
// systemd or a batch scheduler sets them.
struct ControlGroups {
  std::optional<double> cpu_quota() const;            // in cores
  std::optional<std::uint64_t> memory_limit() const;  // in bytes

  std::string membership = "/proc/self/cgroup";
  std::string mount = "/sys/fs/cgroup";
};

}  // namespace outrider
