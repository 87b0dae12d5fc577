#include "backend/cuda/self_test/self_test.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backend/cuda/self_test/trials.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

void compare(const Rig::Result& found, const Rig::Result& expected, float tolerance) {
  float largest = 0;
  for (const float value : expected) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (found[i] == expected[i] || std::abs(found[i] - expected[i]) <= tolerance * largest)
      continue;
    fail("it gave {} where the reference gives {}", found[i], expected[i]);
  }
}

void run_trial(const Trial& trial, Backend& tested, Backend& reference) {
  Rig found(tested);
  Rig expected(reference);
  trial.run(found);
  trial.run(expected);
  for (std::size_t i = 0; i < expected.results().size(); ++i) {
    compare(found.results()[i], expected.results()[i], trial.tolerance);
  }
}

// The kernels from `first` on that no earlier trial has passed, or all of them if there are none.
std::string suspects(const std::vector<const KernelInfo*>& launches, std::size_t first) {
  std::set<const KernelInfo*> passed(launches.begin(), launches.begin() + first);
  const std::span own = std::span(launches).subspan(first);
  if (std::ranges::all_of(own, [&](auto* kernel) { return passed.contains(kernel); })) {
    passed.clear();
  }
  std::set<std::string_view> named;
  std::string names;
  for (const KernelInfo* kernel : own) {
    if (passed.contains(kernel) || !named.insert(kernel->name).second) continue;
    names += fmt::format("{}'{}'", names.empty() ? "" : " or ", kernel->name);
  }
  return names;
}

}  // namespace

std::vector<const KernelInfo*> run_self_test(CudaBackend& backend) {
  const auto reference = make_reference_backend(backend.precision());
  std::vector<const KernelInfo*> launches;
  const auto stop_logging = [](Device* device) { device->log_launches(nullptr); };
  const std::unique_ptr<Device, decltype(stop_logging)> logging(&backend.device());
  logging->log_launches(&launches);
  const int multiprocessors = backend.device().facts().multiprocessors;
  for (const Trial& trial : list_trials(backend.precision(), multiprocessors)) {
    const std::size_t first = launches.size();
    try {
      run_trial(trial, backend, *reference);
    } catch (const Error& error) {
      const std::string names = suspects(launches, first);
      fail("{} failed its self-test of {}{}: {}", backend.description(), trial.name,
           names.empty() ? "" : ", in the kernel " + names, error.what());
    }
  }
  return launches;
}

}  // namespace outrider::cuda
