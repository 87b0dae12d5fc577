#pragma once

#include <cstdint>
#include <deque>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "backend/cuda/host/batch.h"

namespace outrider::cuda {

// Runs batches a kernel at a time, with no graph and no overlap, and times each on the GPU's clock.
// At its end it appends a line of JSON to the file for each kernel and grid that it has seen.
class Profiler {
 public:
  Profiler(Gpu& gpu, const std::string& path);
  ~Profiler();

  void run(const Batch& batch);  // waits

 private:
  using Key = std::tuple<std::string_view, int, int, int>;  // a kernel's name, and its grid
  struct Total {
    std::int64_t launches = 0;
    double seconds = 0;
  };

  Gpu& gpu_;
  std::ofstream file_;
  std::deque<Event> events_;  // before each launch, and after the last
  std::map<Key, Total> totals_;
};

}  // namespace outrider::cuda
