#include "backend/cuda/emulator/address_space.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"

namespace outrider::emulator {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kMargin = 4096;

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

Region reserve_region(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  OUTRIDER_ASSERT(start != MAP_FAILED);
  return {static_cast<std::byte*>(start), bytes};
}

void poison(const void* start, std::size_t bytes) { __asan_poison_memory_region(start, bytes); }
void unpoison(const void* start, std::size_t bytes) { __asan_unpoison_memory_region(start, bytes); }
bool is_poisoned(const void* at) { return __asan_address_is_poisoned(at) != 0; }

DeviceMemory::DeviceMemory()
    : region_(reserve_region(std::size_t{256} << 30)),
      protection_key_(pkey_alloc(0, PKEY_DISABLE_ACCESS)) {
  if (protection_key_ >= 0) {
    pkey_mprotect(region_.start, region_.bytes, PROT_READ | PROT_WRITE, protection_key_);
  }
  set_open(false);
}

void DeviceMemory::set_open(bool open) {
  if (protection_key_ >= 0) {
    pkey_set(protection_key_, open ? 0 : PKEY_DISABLE_ACCESS);
  } else {
    mprotect(region_.start, region_.bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

std::byte* DeviceMemory::allocate(std::size_t bytes) {
  std::byte* start = region_.start + end_ + kMargin;
  end_ += kMargin + round_up(bytes, kAlignment);
  OUTRIDER_ASSERT(end_ + kMargin < region_.bytes);
  poison(start - kMargin, round_up(bytes, kAlignment) + 2 * kMargin);
  unpoison(start, bytes);
  set_open(true);
  std::memset(start, 0xff, bytes);
  set_open(false);
  allocations_[start] = bytes;
  used_bytes_ += bytes;
  return start;
}

void DeviceMemory::free(std::byte* start) {
  const std::size_t bytes = allocations_.at(start);
  allocations_.erase(start);
  used_bytes_ -= bytes;
  poison(start, round_up(bytes, kAlignment));

  // Gives back the pages that no other allocation reaches into.
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t offset = start - region_.start;
  const std::size_t first = round_up(offset - kMargin, page);
  const std::size_t last = (offset + bytes + kMargin) / page * page;
  if (first < last) madvise(region_.start + first, last - first, MADV_DONTNEED);
}

bool DeviceMemory::holds(const void* start, std::size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(start);
  const auto after = allocations_.upper_bound(first);
  if (after == allocations_.begin()) return false;
  const auto& [base, size] = *std::prev(after);
  return first + bytes <= base + size;
}

}  // namespace outrider::emulator
