#include "backend/cpu/matmul/float/formats.h"
#include "backend/cpu/memory.h"

OUTRIDER_SET_BEGIN

std::uint32_t read(const std::byte* data, std::size_t bytes, ReadPattern pattern) {
  constexpr std::size_t kBurst = 4 * kCacheLine;
  const std::size_t length = bytes / pattern.streams;
  Words digest{};
  for (std::size_t offset = 0; offset < length; offset += kBurst) {
    for (int stream = 0; stream < pattern.streams; ++stream) {
      const std::byte* const burst = data + stream * length + offset;
      OUTRIDER_UNROLL
      for (std::size_t i = 0; i < kBurst; i += kVectorBytes) {
        if (i % kCacheLine == 0 && pattern.prefetch_bytes > 0) {
          __builtin_prefetch(burst + i + pattern.prefetch_bytes, 0, kPrefetchIntoL2);
        }
        digest ^= load<Words>(burst + i);
      }
    }
  }
  std::uint32_t folded = 0;
  for (int lane = 0; lane < kLanes; ++lane) folded ^= digest[lane];
  return folded;
}

OUTRIDER_SET_END
