#include "state/memory.h"

#include <algorithm>
#include <bit>

namespace outrider {

StateMemory::StateMemory(Backend& backend, std::size_t budget, std::function<bool()> evict)
    : backend_(backend), budget_(budget), eviction_limit_(budget), evict_(std::move(evict)) {}

Buffer StateMemory::take(std::size_t bytes) {
  while (in_use_ + bytes > eviction_limit_ && evict_()) continue;
  if (in_use_ + bytes > budget_) return nullptr;
  Buffer block = reuse_or_allocate(bytes);
  in_use_ += bytes;
  std::byte* data = block.get();
  return {data, [this, bytes, block = std::move(block)](std::byte*) mutable {
            in_use_ -= bytes;
            blocks_by_size_[bytes].spare.push_back(std::move(block));
          }};
}

void StateMemory::shrink() {
  // The shortage may have been another's and have passed, so the limit falls by steps.
  eviction_limit_ = std::clamp(allocated_ / 4 * 3, eviction_limit_ / 4, eviction_limit_);
  release_spares(0);
}

void StateMemory::release_spares(std::size_t most_allocated) {
  for (auto& [size, blocks] : blocks_by_size_) {
    for (; !blocks.spare.empty() && allocated_ > most_allocated; blocks.spare.pop_back()) {
      allocated_ -= size;
      --blocks.count;
    }
  }
}

Buffer StateMemory::reuse_or_allocate(std::size_t bytes) {
  Blocks& blocks = blocks_by_size_[bytes];
  if (!blocks.spare.empty()) {
    Buffer block = std::move(blocks.spare.back());
    blocks.spare.pop_back();
    return block;
  }
  release_spares(eviction_limit_ - std::min(bytes, eviction_limit_));
  blocks.spare.reserve(std::bit_ceil(blocks.count + 1));
  Buffer block = backend_.allocate(bytes);
  allocated_ += bytes;
  ++blocks.count;
  return block;
}

}  // namespace outrider
