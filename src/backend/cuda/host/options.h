#pragma once

namespace outrider::cuda {

// The switches change speed only. They are there to find faults with.
struct DeviceOptions {
  int ordinal = 0;
  bool graphs = true;
  bool overlap = true;   // a kernel may start before the last has ended
  bool prefetch = true;  // a matmul asks the cache for the weight that is likely to come next
  bool pool = true;      // off: each buffer is an allocation, whose bounds tools can check
  bool queue = true;     // off: each kernel is waited for, so that an error names it
};

// Turns off the switches that OUTRIDER_CUDA_DISABLE lists.
DeviceOptions options_from_environment(int ordinal);

}  // namespace outrider::cuda
