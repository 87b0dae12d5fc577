#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backend/cuda/device.h"
#include "backend/cuda/simt.h"
#include "ops/matrix.h"

// For .cu files only. A kernel is a plain struct whose members are its parameters:
//
//   struct Negate {
//     static constexpr const char* kName = "negate";
//     static constexpr int kThreads = 256;
//     Matrix x;
//     OUTRIDER_DEVICE void run() const { ... }
//   };
//   launch(device, Negate{x}, {x.rows});
//
// It may also declare:
//   kBlocksPerSm  how many blocks must fit in one multiprocessor's registers; 1 otherwise.
//   kStartsEarly  true if run() calls wait_for_earlier_kernels() itself, in every thread and before
//                 any return. Until then it may write only shared memory, and read only what was
//                 complete at the last Device::wait(), such as weights.
//
// Kernels may call constexpr functions, such as std::span's and std::min. No kernel may spill.
namespace outrider::cuda {

constexpr int kWarpSize = 32;

template <class T>
OUTRIDER_HOST_DEVICE constexpr T divide_up(T count, std::type_identity_t<T> unit) {
  return (count + unit - 1) / unit;
}

OUTRIDER_DEVICE int lane_index() { return thread_index() % kWarpSize; }
OUTRIDER_DEVICE int warp_index() { return thread_index() / kWarpSize; }

template <class T>
OUTRIDER_DEVICE T* shared_as(std::size_t byte_offset = 0) {
  return reinterpret_cast<T*>(shared_memory() + byte_offset);
}

template <class T>
OUTRIDER_DEVICE T* row_of(const View<T>& view, int row) {
  return view.data + row * view.stride;
}

// Values that move in one instruction, of 16 bytes at most, from an address aligned to their size.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Packet {
  T at[kCount];
  OUTRIDER_CHECK_ALIGNMENT
};

OUTRIDER_DEVICE float low_bf16(std::uint32_t pair) { return float_of_bits(pair << 16); }
OUTRIDER_DEVICE float high_bf16(std::uint32_t pair) { return float_of_bits(pair & 0xffff0000); }
OUTRIDER_DEVICE std::uint16_t to_bf16(float value) {
  return static_cast<std::uint16_t>(pack_bf16(value, 0));
}

// Every lane gets the same bits.
template <class T>
OUTRIDER_DEVICE T warp_sum(T value) {
#pragma unroll
  for (int mask = kWarpSize / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
  return value;
}

OUTRIDER_DEVICE float warp_max(float value) {
#pragma unroll
  for (int mask = kWarpSize / 2; mask > 0; mask /= 2) {
    value = fmaxf(value, shuffle_xor(value, mask));
  }
  return value;
}

template <class Kernel, class = void>
constexpr int kBlocksPerSmOf = 1;
template <class Kernel>
constexpr int kBlocksPerSmOf<Kernel, std::void_t<decltype(Kernel::kBlocksPerSm)>> =
    Kernel::kBlocksPerSm;

template <class Kernel, class = void>
constexpr bool kStartsEarlyOf = false;
template <class Kernel>
constexpr bool kStartsEarlyOf<Kernel, std::void_t<decltype(Kernel::kStartsEarly)>> =
    Kernel::kStartsEarly;

template <class Kernel>
OUTRIDER_ENTRY(Kernel::kThreads, kBlocksPerSmOf<Kernel>)
void entry(const OUTRIDER_GRID_CONSTANT Kernel kernel) {
  if constexpr (!kStartsEarlyOf<Kernel>) wait_for_earlier_kernels();
  kernel.run();
}

// Queues the kernel. An empty grid is allowed, and does nothing.
template <class Kernel>
void launch(Device& device, Kernel kernel, Grid grid, std::size_t shared_bytes = 0) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= kMaxParameterBytes);
  static_assert(Kernel::kThreads % kWarpSize == 0 && Kernel::kThreads <= 1024);
  static const KernelInfo info{Kernel::kName, OUTRIDER_HANDLE(Kernel, entry<Kernel>),
                               Kernel::kThreads, sizeof(Kernel)};
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&kernel);  // or its stray bits would pass for changed parameters
#endif
  device.enqueue(info, &kernel, grid, shared_bytes);
}

}  // namespace outrider::cuda
