#include "base/control_groups.h"

#include <algorithm>
#include <fstream>

namespace outrider {
namespace {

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

// "max" means no limit, and fails to parse.
std::optional<std::uint64_t> memory_limit_in(const std::string& folder) {
  for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
    if (std::uint64_t limit = 0; std::ifstream(folder + file) >> limit) return limit;
  }
  return std::nullopt;
}

template <class Limit>
std::optional<Limit> tightest(const ControlGroups& groups, const std::string& controller,
                              std::optional<Limit> (*limit_in)(const std::string& folder)) {
  std::optional<Limit> least;
  std::ifstream lines(groups.membership);
  // A line is "number:controllers:path", with no controllers in v2.
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    const std::string root = unified ? groups.mount : groups.mount + "/" + controller;
    while (true) {
      if (const auto limit = limit_in(root + path))
        least = std::min(*limit, least.value_or(*limit));
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return least;
}

}  // namespace

std::optional<double> ControlGroups::cpu_quota() const { return tightest(*this, "cpu", quota_in); }

std::optional<std::uint64_t> ControlGroups::memory_limit() const {
  return tightest(*this, "memory", memory_limit_in);
}

}  // namespace outrider
