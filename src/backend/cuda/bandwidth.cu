#include <algorithm>

#include "backend/cuda/backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernel.h"
#include "base/stopwatch.h"

namespace outrider {
namespace cuda {
namespace {

using Line = Packet<std::uint32_t, 4>;

struct ReadProbe {
  static constexpr const char* kName = "read probe";
  static constexpr int kThreads = 256;
  static constexpr int kLines = 8;  // that each thread has in flight
  Line* zeros;

  OUTRIDER_DEVICE void run() const {
    Line* const own = zeros + std::size_t{1} * block_x() * kLines * kThreads + thread_index();
    std::uint32_t any = 0;
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const Line line = own[i * kThreads];
      any |= line.at[0] | line.at[1] | line.at[2] | line.at[3];
    }
    if (any != 0) own->at[0] = any;  // never, but the compiler cannot know
  }
};

}  // namespace
}  // namespace cuda

double measure_gpu_bandwidth(Backend& backend) {
  using cuda::ReadProbe;
  constexpr std::size_t kBytesPerMultiprocessor = 8 << 20;  // many times the L2 cache
  constexpr std::size_t kBlockBytes = sizeof(cuda::Line) * ReadProbe::kLines * ReadProbe::kThreads;
  constexpr int kPasses = 8;
  cuda::Device& device = dynamic_cast<cuda::CudaBackend&>(backend).device();
  const std::size_t bytes = kBytesPerMultiprocessor * device.facts().multiprocessors;
  const Buffer buffer = device.allocate(bytes);
  device.zero(buffer.get(), bytes);
  device.wait();
  double best = 0;
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Stopwatch stopwatch;
    for (int pass = 0; pass < kPasses; ++pass) {
      launch(device, ReadProbe{reinterpret_cast<cuda::Line*>(buffer.get())},
             {static_cast<int>(bytes / kBlockBytes)});
    }
    device.wait();
    best = std::max(best, static_cast<double>(kPasses * bytes) / stopwatch.seconds());
  }
  return best;
}

}  // namespace outrider
