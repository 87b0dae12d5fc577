#include "server/request_memory.h"

#include "base/overloaded.h"

namespace outrider {

bool RequestMemory::Claim::change(std::size_t bytes, bool may_refuse) {
  constexpr std::size_t kUncountedBytes = 64 << 10;
  if (bytes <= kUncountedBytes) bytes = 0;
  if (bytes == bytes_) return true;
  const std::lock_guard lock(memory_.mutex_);
  const bool is_alone = memory_.claimed_ == *client_bytes_;
  const std::size_t total = memory_.claimed_ - bytes_ + bytes;
  if (may_refuse && bytes > bytes_ && !is_alone && total > memory_.limit_) return false;
  memory_.claimed_ = total;
  *client_bytes_ = *client_bytes_ - bytes_ + bytes;
  bytes_ = bytes;
  return true;
}

void RequestMemory::Claim::require(std::size_t bytes) {
  if (!resize(bytes)) fail<Overloaded>("{}", kRefusal);
}

}  // namespace outrider
