#include "backend/cuda/host/conveyor.h"

#include <algorithm>
#include <cstring>

namespace outrider::cuda {
namespace {

// Packing waits at the end of each matrix, so most matrices should be several buckets long.
constexpr std::size_t kBucketBytes = 4 << 20;

}  // namespace

Conveyor::Bucket::Bucket(Gpu& owner)
    : gpu(owner), emptied(owner), pinned(owner.allocate_pinned(kBucketBytes)) {}

Conveyor::Bucket::~Bucket() { gpu.free_pinned(pinned); }

void Conveyor::send(void* to, const void* from_host, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kBucketBytes) {
    std::optional<Bucket>& next = buckets_[turn_++ % buckets_.size()];
    Bucket& bucket = next ? *next : next.emplace(gpu_);
    const std::size_t count = std::min(kBucketBytes, bytes - at);
    bucket.emptied.wait();
    std::memcpy(bucket.pinned, static_cast<const std::byte*>(from_host) + at, count);
    gpu_.copy_to_device(static_cast<std::byte*>(to) + at, bucket.pinned, count);
    bucket.emptied.record();
  }
}

}  // namespace outrider::cuda
