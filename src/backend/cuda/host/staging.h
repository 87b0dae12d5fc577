#pragma once

#include <cstddef>
#include <vector>

#include "backend/cuda/host/runtime.h"

namespace outrider::cuda {

// Gathers small host arrays in pinned memory, so that one copy takes a whole batch's to the GPU.
// Each step starts again from the same address, which keeps kernels' parameters the same.
class Staging {
 public:
  explicit Staging(Gpu& gpu) : gpu_(gpu) {}
  Staging(const Staging&) = delete;
  ~Staging();

  // Where the bytes will be on the GPU after send(), aligned to 16. Null if it has no room.
  const std::byte* add(const void* from_host, std::size_t bytes);
  void send();

  // Only while the stream is idle.
  void restart();
  std::size_t used_bytes() const;

 private:
  struct Chunk {
    std::byte* pinned;
    std::byte* mirror;
    std::size_t capacity;
    std::size_t used = 0;
    std::size_t sent = 0;
  };

  bool add_chunk(std::size_t least_bytes);

  Gpu& gpu_;
  std::vector<Chunk> chunks_;  // each at least twice as large as the last
};

}  // namespace outrider::cuda
