#include "checkpoint/storage/page_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace outrider {

PageCache::PageCache() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find('/');
    if (path == std::string::npos) continue;
    Mapping mapping{.path = line.substr(path)};
    char dash = 0;
    std::string rights;
    std::istringstream fields(line);
    if (fields >> std::hex >> mapping.start >> dash >> mapping.end >> rights >> mapping.offset) {
      mappings_.push_back(std::move(mapping));
    }
  }
}

void PageCache::drop(std::span<const std::byte> mapped) const {
  // The kernel drops only whole folios, so the range reaches back over one that began earlier.
  constexpr std::uint64_t kLargestFolio = 2 << 20;
  const auto start = reinterpret_cast<std::uintptr_t>(mapped.data());
  const auto mapping = std::ranges::upper_bound(mappings_, start, {}, &Mapping::end);
  if (mapped.empty() || mapping == mappings_.end() || start < mapping->start) return;
  const int file = open(mapping->path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const std::uint64_t first = mapping->offset + (start - mapping->start);
  const std::uint64_t earlier = first % kLargestFolio;
  posix_fadvise(file, static_cast<off_t>(first - earlier),
                static_cast<off_t>(earlier + mapped.size()), POSIX_FADV_DONTNEED);
  close(file);
}

}  // namespace outrider
