#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "backend/cuda/host/runtime.h"

namespace outrider::cuda {

// Carries large arrays to the GPU through two pinned buffers: the host fills one, which for weights
// is what reads the file, while the GPU empties the other. CUDA must never be handed a file's
// mapping itself, which GPUs that share the host's memory fault in a page at a time.
class Conveyor {
 public:
  explicit Conveyor(Gpu& gpu) : gpu_(gpu) {}

  // In order with the stream. It returns once the host's bytes have been read.
  void send(void* to, const void* from_host, std::size_t bytes);

 private:
  // The stream must be idle when it ends.
  struct Bucket {
    explicit Bucket(Gpu& owner);
    Bucket(const Bucket&) = delete;
    ~Bucket();

    Gpu& gpu;
    Event emptied;
    std::byte* pinned;
  };

  Gpu& gpu_;
  std::array<std::optional<Bucket>, 2> buckets_;  // made when first needed
  std::size_t turn_ = 0;
};

}  // namespace outrider::cuda
