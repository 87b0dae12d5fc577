#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace outrider {

// Drops parts of the files that are mapped now from the kernel's page cache. It is for a GPU that
// shares the host's memory, and whose driver counts that cache as used.
class PageCache {
 public:
  PageCache();

  // Pages that some process still has in use stay, so unmap or release them first.
  void drop(std::span<const std::byte> mapped) const;

 private:
  struct Mapping {
    std::uintptr_t start;
    std::uintptr_t end;
    std::uint64_t offset;  // in the file
    std::string path;
  };

  std::vector<Mapping> mappings_;
};

}  // namespace outrider
