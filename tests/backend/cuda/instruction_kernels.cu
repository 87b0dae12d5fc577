#include "instruction_kernels.h"  // nvcc is given only src/ to search

#include "backend/cuda/kernel.h"

namespace outrider::testing {
namespace {

using namespace cuda;

// Row-major BF16 A [16, 16] and B [16, 8] pass through shared memory.
struct TileProduct {
  static constexpr const char* kName = "tile product";
  static constexpr int kThreads = kWarpSize;
  const std::uint16_t* a;
  const std::uint16_t* b;
  float* c;

  OUTRIDER_DEVICE void run() const {
    const int lane = lane_index();
    std::uint16_t* staged = shared_as<std::uint16_t>();
    copy_async(staged + 8 * lane, a + 8 * lane);
    commit_copies();
    if (lane < 16) {
      copy_async(staged + 256 + 8 * lane, b + 8 * lane);
    } else {
      for (int i = 0; i < 8; ++i) staged[256 + 8 * lane + i] = 0;
    }
    commit_copies();
    wait_for_copies<1>();
    sync_warp();
    std::uint32_t left[4];
    load_matrices(left, staged + lane % 16 * 16 + lane / 16 * 8);
    wait_for_copies<0>();
    sync_block();
    std::uint32_t right[4];  // B, then zeros
    load_matrices_transposed(right, staged + 256 + 8 * lane);
    float sums[4] = {};
    mma_bf16(sums, left, {right[0], right[1]});
    mma_bf16(sums, left, {right[2], right[3]});
#pragma unroll
    for (int i = 0; i < 4; ++i) c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = sums[i];
  }
};

struct Exchange {
  static constexpr const char* kName = "exchange";
  static constexpr int kThreads = 2 * kWarpSize;
  Exchanged* out;

  OUTRIDER_DEVICE void run() const {
    const int self = thread_index();
    out[self] = {shuffle(self, 5),
                 shuffle_xor(self, 9),
                 shuffle_up(self, 3),
                 ballot(self % 3 == 0),
                 permute_bytes(0x33221100, 0x77665544, 0x5073),
                 pack_bf16(1 + 0x1p-8F, -1 - 0x3p-8F),
                 fma_bf16x2(pack_bf16(1.0625F, 3), pack_bf16(1.0625F, 5), pack_bf16(0x1p-60F, -1))};
  }
};

}  // namespace

void launch_tile_product(cuda::Device& device, const std::uint16_t* a, const std::uint16_t* b,
                         float* c) {
  launch(device, TileProduct{a, b, c}, {}, 1024);
}

void launch_exchange(cuda::Device& device, Exchanged* out) { launch(device, Exchange{out}, {}); }

}  // namespace outrider::testing
