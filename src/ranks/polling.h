#pragma once

#include "base/function_ref.h"
#include "base/stopwatch.h"

namespace outrider::ranks {

// Decides whether a rank polls or sleeps while it waits for others that are at work. Waking can
// take longer than a layer does, so it polls; but where cores are short, polling keeps the awaited
// rank from running. So when it has lost its core while polling, it sleeps instead for a while,
// and for longer each time in a row.
class PollingPolicy {
 public:
  // Calls wait(polls).
  void run(FunctionRef<void(bool polls)> wait);

 private:
  static constexpr double kLeastRestSeconds = 0.5;

  Stopwatch clock_;
  double rest_seconds_ = kLeastRestSeconds;
  double period_start_ = kLeastRestSeconds;  // polling waits until then
  double lost_seconds_ = 0;                  // in this period
};

}  // namespace outrider::ranks
