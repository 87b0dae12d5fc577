#include "backend/cuda/rowwise/norm.h"

#include "backend/cuda/backend.h"
#include "base/error.h"

namespace outrider::cuda {
namespace {

// A team of threads takes one run: a warp, or the whole block.
template <int kTeam>
struct Normalize {
  static constexpr const char* kName = "norm";
  static constexpr int kThreads = kTeam == kWarpSize ? 2 * kWarpSize : kTeam;
  static constexpr int kTeams = kThreads / kTeam;

  Normalization job;

  OUTRIDER_DEVICE void run() const {
    const int runs = job.in.cols / job.norm.width;
    const int index = block_x() * kTeams + thread_index() / kTeam;
    if (index >= job.in.rows * runs) return;
    NormTeam<kTeam>::apply(job, index / runs, index % runs * job.norm.width);
  }
};

template <int kTeam>
void normalize(Device& device, const Normalization& job) {
  using Kernel = Normalize<kTeam>;
  const int runs = job.in.rows * (job.in.cols / job.norm.width);
  launch(device, Kernel{job}, {divide_up(runs, Kernel::kTeams)}, kNormSharedBytes);
}

}  // namespace

void CudaBackend::norm(const Normalization& normalization) {
  const auto& [in, norm, out, addend, addend_norm] = normalization;
  OUTRIDER_ASSERT(in.rows == out.rows && in.cols == out.cols && in.cols % norm.width == 0);
  OUTRIDER_ASSERT(addend.cols == 0 || (addend.cols == in.cols && addend_norm.width == norm.width));
  if (norm.width <= kNormStrands) return normalize<kWarpSize>(device_, normalization);
  normalize<kNormStrands>(device_, normalization);
}

}  // namespace outrider::cuda
