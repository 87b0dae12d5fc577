#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "checkpoint/storage/file.h"

namespace outrider {

// Says where the uncompressed entries of a ZIP or ZIP64 archive lie, so that they can be mapped;
// ZIP libraries keep that to themselves. Failures throw a Fault.
class ZipDirectory {
 public:
  struct Extent {
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  explicit ZipDirectory(const FileReader& file);  // which must outlive it

  // The folder, with its slash, that holds an entry called `name` directly below the root.
  std::string folder_holding(std::string_view name) const;
  bool has(const std::string& entry) const { return entries_.contains(entry); }
  Extent locate(const std::string& entry);

 private:
  struct Entry {
    bool is_stored;
    std::uint64_t bytes;
    std::uint64_t header_offset;
    std::uint64_t data_offset = 0;  // 0 until the local header has been read
  };

  const FileReader& file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace outrider
