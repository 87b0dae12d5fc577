#pragma once

#include <vector>

#include "backend/cpu/matmul/kernels.h"
#include "backend/cpu/memory.h"
#include "base/thread_pool.h"

namespace outrider::cpu {

// What the ops on weights share.
struct Workshop {
  ThreadPool& pool;
  MatmulKernels kernels;
  std::vector<Scratch> scratch;  // one for each thread, whose contents last for one task
};

}  // namespace outrider::cpu
