#include "base/cores.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <thread>

namespace outrider {
namespace {

// Up to this many hardware threads are all used, even if they share cores: so few cannot keep
// enough reads in flight to fill the memory bus.
constexpr int kFewThreads = 8;

std::optional<double> quota_in(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

int cores_in_affinity() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  std::set<int> cores;  // each by its first hardware thread
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    int first = cpu;
    std::ifstream(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        first;
    cores.insert(first);
  }
  return std::max<int>(cores.size(), std::min(CPU_COUNT(&allowed), kFewThreads));
}

}  // namespace

std::optional<double> cgroup_cpu_quota(const std::string& membership, const std::string& mount) {
  std::optional<double> tightest;
  std::ifstream lines(membership);
  // A line is "number:controllers:path", with no controllers in v2.
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = unified ? mount : mount + "/cpu";
    while (true) {
      if (const auto quota = quota_in(root + path)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

int usable_cores() {
  double cores = cores_in_affinity();
  if (const auto quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")) {
    cores = std::min(cores, std::round(*quota));
  }
  return std::max(1, static_cast<int>(cores));
}

}  // namespace outrider
