#include "ranks/polling.h"

#include <algorithm>
#include <ctime>

namespace outrider::ranks {
namespace {

constexpr double kPeriodSeconds = 1;
constexpr double kMostLostSeconds = 0.04;  // in a period
constexpr double kMostRestSeconds = 30;

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

void PollingPolicy::run(FunctionRef<void(bool polls)> wait) {
  const double start = clock_.seconds();
  if (start < period_start_) return wait(false);
  if (start - period_start_ > kPeriodSeconds) {
    period_start_ = start;
    lost_seconds_ = 0;
    rest_seconds_ = std::max(rest_seconds_ / 2, kLeastRestSeconds);
  }
  const double used_before = thread_seconds();
  wait(true);
  lost_seconds_ += (clock_.seconds() - start) - (thread_seconds() - used_before);
  if (lost_seconds_ < kMostLostSeconds) return;
  period_start_ = clock_.seconds() + rest_seconds_;
  lost_seconds_ = 0;
  rest_seconds_ = std::min(4 * rest_seconds_, kMostRestSeconds);
}

}  // namespace outrider::ranks
