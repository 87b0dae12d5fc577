#include "backend/cuda/emulated/mistakes.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backend/cuda/host/options.h"
#include "backend/cuda/kernel.h"

namespace outrider::testing {
namespace {

using namespace cuda;
using enum Mistake;
using Four = Packet<int, 4>;

struct Reverse {
  static constexpr const char* kName = "reverse";
  static constexpr int kThreads = 64;
  static constexpr bool kStartsEarly = true;
  Mistake mistake;
  const Four* in;
  Four* out;

  void run() const {
    const int self = thread_index();
    if (mistake == kEarlyStore) out[self].at[0] = 0;
    wait_for_earlier_kernels();
    if (mistake == kHostPointer) out[self].at[0] = in[self].at[0];
    Four* shared = shared_as<Four>();
    if (mistake != kUnwrittenShared) copy_async(shared + self, in + self);
    commit_copies();
    if (mistake != kNoWaitForCopies) wait_for_copies<0>();
    if (mistake == kShuffleWithEndedLanes && self == 3) return;
    if (mistake != kDivergentShuffle || self != 3) shuffle(self, 0);
    if (mistake != kNoBarrier) sync_block();
    if (mistake == kMisalignedLoad) shared = shared_as<Four>(4);
    const Four four = shared[kThreads - (mistake == kPastShared ? 0 : 1) - self];
    Four* to = out + self + (mistake == kPastBuffer ? 1 : 0);
    if (mistake == kMisalignedStore) to = reinterpret_cast<Four*>(out->at + 1);
    *to = {four.at[3], four.at[2], four.at[1], four.at[0]};
  }
};

}  // namespace

bool reverses_with(Mistake mistake) {
  Device device({.pool = false});
  std::vector<int> list(4 * Reverse::kThreads);
  std::iota(list.begin(), list.end(), 0);
  const std::size_t bytes = sizeof(int) * list.size();
  const void* in = mistake == kHostPointer ? list.data() : device.stage_bytes(list.data(), bytes);
  const Buffer out = device.allocate(bytes);
  launch(device, Reverse{mistake, static_cast<const Four*>(in), reinterpret_cast<Four*>(out.get())},
         {}, bytes);
  std::vector<int> reversed(list.size());
  device.download(reversed.data(), out.get(), bytes);
  if (mistake == kHostReadsDevice) reversed[0] = *reinterpret_cast<const int*>(out.get());
  return std::equal(list.rbegin(), list.rend(), reversed.begin());
}

}  // namespace outrider::testing
