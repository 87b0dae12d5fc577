#include "text/jinja/budget.h"

#include <ctime>

#include "base/clock.h"
#include "base/error.h"
#include "text/jinja/limits.h"

namespace outrider::jinja {

Budget*& Budget::current() {
  thread_local Budget* budget = nullptr;
  return budget;
}

Budget::Budget(double seconds)
    : seconds_(seconds),
      processor_deadline_(seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds),
      wall_deadline_(seconds_on(CLOCK_MONOTONIC_COARSE) + seconds) {
  OUTRIDER_ASSERT(current() == nullptr);
  current() = this;
}

Budget::~Budget() { current() = nullptr; }

void Budget::check_time() {
  Budget* budget = current();
  if (budget == nullptr) return;
  const double now = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (now < budget->wall_deadline_) return;
  const double left = budget->processor_deadline_ - seconds_on(CLOCK_THREAD_CPUTIME_ID);
  if (left <= 0) fail("rendering takes more than {} s of processor time", budget->seconds_);
  budget->wall_deadline_ = now + left;
}

Budget::Charge::~Charge() {
  if (budget_ != nullptr) budget_->bytes_ -= bytes_;
}

void Budget::Charge::set(std::size_t bytes) {
  if (budget_ == nullptr) return;
  budget_->bytes_ += bytes - bytes_;
  bytes_ = bytes;
  if (budget_->bytes_ > kMaxLiveBytes) {
    fail("rendering holds more than {} MiB at once", kMaxLiveBytes >> 20);
  }
  check_time();
}

}  // namespace outrider::jinja
