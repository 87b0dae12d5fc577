#include "server/request_memory.h"

#include "base/overloaded.h"

namespace outrider {

bool RequestMemory::Claim::change(std::size_t bytes, bool may_refuse) {
  constexpr std::size_t kUncountedBytes = 64 << 10;
  if (bytes <= kUncountedBytes) bytes = 0;
  if (bytes == bytes_) return true;
  const std::lock_guard lock(memory_.mutex_);
  const std::size_t others = memory_.claimed_ - bytes_;
  if (may_refuse && bytes > bytes_ && others > 0 && others + bytes > memory_.limit_) return false;
  memory_.claimed_ = others + bytes;
  bytes_ = bytes;
  return true;
}

void RequestMemory::Claim::require(std::size_t bytes) {
  if (!resize(bytes)) fail<Overloaded>("{}", kRefusal);
}

}  // namespace outrider
