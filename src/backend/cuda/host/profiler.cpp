#include "backend/cuda/host/profiler.h"

#include "base/error.h"

namespace outrider::cuda {

Profiler::Profiler(Gpu& gpu, const std::string& path) : gpu_(gpu), file_(path, std::ios::app) {
  if (!file_) fail("OUTRIDER_CUDA_PROFILE: {} cannot be written", path);
}

Profiler::~Profiler() {
  for (const auto& [key, total] : totals_) {
    const auto& [name, x, y, z] = key;
    // A line at a time, since other ranks may be appending too.
    file_ << R"({"kernel":")" << name << R"(","grid":[)" << x << ',' << y << ',' << z
          << R"(],"launches":)" << total.launches << R"(,"seconds":)" << total.seconds << "}\n"
          << std::flush;
  }
}

void Profiler::run(const Batch& batch) {
  while (events_.size() <= batch.size()) events_.emplace_back(gpu_);
  // Small kernels run faster than the host can launch them, so it gets a head start.
  constexpr std::chrono::microseconds kTimeToLaunch{20};
  gpu_.pause(kTimeToLaunch * batch.size());
  events_.front().record();
  for (std::size_t i = 0; i < batch.size(); ++i) {
    Launch launch = batch[i];
    launch.overlaps = false;
    gpu_.launch(launch);
    events_[i + 1].record();
  }
  events_[batch.size()].wait();
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const Launch launch = batch[i];
    Total& total = totals_[{launch.kernel->name, launch.grid.x, launch.grid.y, launch.grid.z}];
    ++total.launches;
    total.seconds += events_[i + 1].seconds_since(events_[i]);
  }
}

}  // namespace outrider::cuda
