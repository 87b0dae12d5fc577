#include "ranks/polling.h"

#include <ctime>

namespace outrider::ranks {
namespace {

constexpr double kPeriodSeconds = 1;
constexpr double kMostLostSeconds = 0.02;

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

void PollingPolicy::run(FunctionRef<void(bool polls)> wait) {
  const double start = clock_.seconds();
  if (start - period_start_ > kPeriodSeconds) {
    period_start_ = start;
    lost_seconds_ = 0;
  }
  if (lost_seconds_ > kMostLostSeconds) return wait(false);
  const double used_before = thread_seconds();
  wait(true);
  lost_seconds_ += (clock_.seconds() - start) - (thread_seconds() - used_before);
}

}  // namespace outrider::ranks
