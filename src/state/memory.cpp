#include "state/memory.h"

namespace outrider {

StateMemory::StateMemory(Backend& backend, std::size_t budget, std::function<bool()> evict)
    : backend_(backend), budget_(budget), evict_(std::move(evict)) {}

Buffer StateMemory::take(std::size_t bytes) {
  while (in_use_ + bytes > budget_) {
    if (!evict_()) return nullptr;
  }
  Buffer block = reuse_or_allocate(bytes);
  in_use_ += bytes;
  std::byte* data = block.get();
  return {data, [this, bytes, block = std::move(block)](std::byte*) mutable {
            in_use_ -= bytes;
            spare_by_size_[bytes].push_back(std::move(block));
          }};
}

Buffer StateMemory::reuse_or_allocate(std::size_t bytes) {
  if (auto& spare = spare_by_size_[bytes]; !spare.empty()) {
    Buffer block = std::move(spare.back());
    spare.pop_back();
    return block;
  }
  for (auto& [size, spare] : spare_by_size_) {
    for (; !spare.empty() && allocated_ + bytes > budget_; spare.pop_back()) allocated_ -= size;
  }
  allocated_ += bytes;
  return backend_.allocate(bytes);
}

}  // namespace outrider
