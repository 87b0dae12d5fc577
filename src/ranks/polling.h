#pragma once

#include "base/function_ref.h"
#include "base/stopwatch.h"

namespace outrider::ranks {

// Decides whether a rank polls or sleeps while it waits for others that are at work. Waking can
// take longer than a layer does, so it polls; but where cores are short, polling keeps the awaited
// rank from running. So it sleeps for a while whenever it has lost its core while polling.
class PollingPolicy {
 public:
  // Calls wait(polls).
  void run(FunctionRef<void(bool polls)> wait);

 private:
  Stopwatch clock_;
  double period_start_ = 0;
  double lost_seconds_ = 0;  // in this period
};

}  // namespace outrider::ranks
