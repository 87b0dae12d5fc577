#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace outrider::emulator {

struct Region {
  std::byte* start = nullptr;
  std::size_t bytes = 0;

  bool holds(const void* at) const {
    return reinterpret_cast<std::uintptr_t>(at) - reinterpret_cast<std::uintptr_t>(start) < bytes;
  }
};

// Zeros that cost nothing until touched, and last as long as the process.
Region reserve_region(std::size_t bytes);

// AddressSanitizer reports any access to poisoned bytes.
void poison(const void* start, std::size_t bytes);
void unpoison(const void* start, std::size_t bytes);
bool is_poisoned(const void* at);

// The GPUs' memory. No address is used twice, and poison lies around every allocation. Touching it
// while it is closed is a segmentation fault, as it would be with a real GPU.
class DeviceMemory {
 public:
  DeviceMemory();

  const Region& region() const { return region_; }
  std::size_t used_bytes() const { return used_bytes_; }

  std::byte* allocate(std::size_t bytes);  // full of NaN
  void free(std::byte* start);
  bool holds(const void* start, std::size_t bytes) const;  // within one allocation

  void set_open(bool open);

 private:
  Region region_;
  int protection_key_;  // if negative, the slower mprotect does its work
  std::size_t end_ = 0;
  std::size_t used_bytes_ = 0;
  std::map<const std::byte*, std::size_t> allocations_;
};

}  // namespace outrider::emulator
