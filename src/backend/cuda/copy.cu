// Copies and fills are kernels too, so that a batch is one unbroken chain of them.

#include <algorithm>

#include "backend/cuda/kernel.h"

namespace outrider::cuda {
namespace {

struct CopyBytes {
  static constexpr const char* kName = "copy";
  static constexpr int kThreads = 128;
  std::uint8_t* to;
  const std::uint8_t* from;  // null: zeros
  std::size_t bytes;

  template <class Word>
  OUTRIDER_DEVICE void move(std::size_t begin, std::size_t end) const {
    const std::size_t step = sizeof(Word) * kThreads * grid_x();
    for (std::size_t at = begin + sizeof(Word) * (block_x() * kThreads + thread_index()); at < end;
         at += step) {
      Word word{};
      if (from != nullptr) word = *reinterpret_cast<const Word*>(from + at);
      *reinterpret_cast<Word*>(to + at) = word;
    }
  }

  OUTRIDER_DEVICE void run() const {
    const auto low = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
    std::size_t body = 0;
    if (low % 16 == 0) {
      body = bytes / 16 * 16;
      move<Packet<std::uint32_t, 4>>(0, body);
    } else if (low % 4 == 0) {
      body = bytes / 4 * 4;
      move<std::uint32_t>(0, body);
    }
    move<std::uint8_t>(body, bytes);
  }
};

}  // namespace

void Device::copy(void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t kBytesPerBlock = 16 << 10;
  const auto blocks = std::min<std::size_t>(divide_up(bytes, kBytesPerBlock),
                                            16 * static_cast<std::size_t>(facts().multiprocessors));
  launch(*this,
         CopyBytes{static_cast<std::uint8_t*>(to), static_cast<const std::uint8_t*>(from), bytes},
         {static_cast<int>(blocks)});
}

void Device::zero(void* to, std::size_t bytes) { copy(to, nullptr, bytes); }

}  // namespace outrider::cuda
