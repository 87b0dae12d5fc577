#pragma once

#include <optional>
#include <string>

namespace outrider {

// How many threads can run at full speed: the physical cores in this process's affinity mask,
// within its control groups' quota.
int usable_cores();

// The tightest CPU quota, in cores, on a process's control groups (v1 or v2) and their ancestors.
// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<double> cgroup_cpu_quota(const std::string& membership, const std::string& mount);

}  // namespace outrider
