#include "backend/cuda/host/pool.h"

#include <algorithm>

namespace outrider::cuda {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kFirstSlabBytes = 256 << 10;
constexpr std::size_t kLargestSlabBytes = 128 << 20;

}  // namespace

Pool::~Pool() {
  for (const auto& [start, block] : blocks_) {
    if (start == block.slab) gpu_.free(start);
  }
}

std::size_t Pool::rounded(std::size_t bytes) const {
  const std::size_t unit = shares_slabs_ ? kAlignment : 1;
  return std::max(unit, (bytes + unit - 1) / unit * unit);
}

bool Pool::is_whole_slab(Blocks::const_iterator block) const {
  const auto next = std::next(block);
  return block->first == block->second.slab &&
         (next == blocks_.end() || next->second.slab != block->first);
}

void Pool::add_gap(Blocks::iterator block) {
  block->second.taken = false;
  gaps_.emplace(block->second.bytes, block->first);
  if (is_whole_slab(block)) idle_bytes_ += block->second.bytes;
}

void Pool::remove_gap(Blocks::iterator block) {
  block->second.taken = true;
  gaps_.erase({block->second.bytes, block->first});
  if (is_whole_slab(block)) idle_bytes_ -= block->second.bytes;
}

std::byte* Pool::take(Blocks::iterator gap, std::size_t bytes) {
  auto& [start, block] = *gap;
  if (block.bytes > bytes) {
    add_gap(blocks_.emplace(start + bytes, Block{block.bytes - bytes, block.slab}).first);
    block.bytes = bytes;
  }
  return start;
}

std::byte* Pool::take_from_gap(std::size_t bytes) {
  const auto fit = gaps_.lower_bound({rounded(bytes), nullptr});
  if (!shares_slabs_ || fit == gaps_.end()) return nullptr;
  const auto gap = blocks_.find(fit->second);
  remove_gap(gap);
  return take(gap, rounded(bytes));
}

std::byte* Pool::take_from_new_slab(std::size_t bytes) {
  bytes = rounded(bytes);
  // Sizes repeat, so a slab is a multiple of this one. Slabs double with what is held.
  const std::size_t wanted = std::clamp(held_bytes_, kFirstSlabBytes, kLargestSlabBytes);
  std::size_t count = shares_slabs_ ? std::max<std::size_t>(1, wanted / bytes) : 1;
  for (; count > 0; count /= 2) {
    if (std::byte* slab = gpu_.try_allocate(count * bytes)) {
      held_bytes_ += count * bytes;
      return take(blocks_.emplace(slab, Block{count * bytes, slab, true}).first, bytes);
    }
  }
  return nullptr;
}

void Pool::give_back(std::byte* start) {
  const auto is_gap_beside = [](const Block& other, const Block& block) {
    return !other.taken && other.slab == block.slab;
  };
  auto block = blocks_.find(start);
  if (const auto next = std::next(block);
      next != blocks_.end() && is_gap_beside(next->second, block->second)) {
    remove_gap(next);
    block->second.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && is_gap_beside(std::prev(block)->second, block->second)) {
    const auto before = std::prev(block);
    remove_gap(before);
    before->second.bytes += block->second.bytes;
    blocks_.erase(block);
    block = before;
  }
  add_gap(block);
}

void Pool::free_idle_slabs() {
  for (auto gap = gaps_.begin(); idle_bytes_ > 0;) {
    const auto block = blocks_.find((gap++)->second);
    if (!is_whole_slab(block)) continue;
    remove_gap(block);
    held_bytes_ -= block->second.bytes;
    gpu_.free(block->first);
    blocks_.erase(block);
  }
}

}  // namespace outrider::cuda
