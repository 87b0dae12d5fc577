#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "backend/cuda/host/runtime.h"

namespace outrider::cuda {

// Cuts blocks from a few large allocations, because CUDA's own are slow and come in units of 2 MiB.
// A block that is given back may be taken again at once: the stream keeps its users in order.
class Pool {
 public:
  // Unless `shares_slabs`, each block is an allocation of exactly its size, and is used once.
  Pool(Gpu& gpu, bool shares_slabs) : gpu_(gpu), shares_slabs_(shares_slabs) {}
  Pool(const Pool&) = delete;
  ~Pool();

  // The best fit among the gaps, or null. The same state gives the same address.
  std::byte* take_from_gap(std::size_t bytes);
  std::byte* take_from_new_slab(std::size_t bytes);  // null if the GPU has no room
  void give_back(std::byte* start);

  // Only while nothing on the stream uses a block that was given back.
  void free_idle_slabs();
  std::size_t idle_bytes() const { return idle_bytes_; }
  std::size_t held_bytes() const { return held_bytes_; }

 private:
  struct Block {
    std::size_t bytes;
    std::byte* slab;
    bool taken;
  };
  using Blocks = std::map<std::byte*, Block>;

  std::size_t rounded(std::size_t bytes) const;
  bool is_whole_slab(Blocks::const_iterator block) const;
  void add_gap(Blocks::iterator block);
  void remove_gap(Blocks::iterator block);
  std::byte* take(Blocks::iterator gap, std::size_t bytes);

  Gpu& gpu_;
  bool shares_slabs_;
  Blocks blocks_;  // they tile the slabs, and no two gaps of a slab touch
  std::set<std::pair<std::size_t, std::byte*>> gaps_;
  std::size_t held_bytes_ = 0;
  std::size_t idle_bytes_ = 0;  // in slabs that are one gap
};

}  // namespace outrider::cuda
