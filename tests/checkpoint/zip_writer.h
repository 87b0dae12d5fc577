#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace outrider::testing {

inline std::string little_endian_bytes(std::uint64_t value, int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(i < 8 ? value >> (8 * i) : 0);
  return bytes;
}

using Entries = std::vector<std::pair<std::string, std::string>>;

struct ZipOptions {
  bool is_zip64 = false;
  std::uint64_t base = 0;  // where in the file the archive will be put
  int method = 0;
};

inline std::string zip(const Entries& entries, const ZipOptions& options = {}) {
  const auto number = little_endian_bytes;
  const auto field = [&](std::uint64_t value) { return number(options.is_zip64 ? ~0U : value, 4); };
  std::string body;
  std::string directory;
  for (const auto& [name, data] : entries) {
    const std::uint64_t at = options.base + body.size();
    const std::string padding = "FB" + number(3, 2) + "ZZZ";  // torch aligns its data so
    body += "PK\3\4" + std::string(22, '\0') + number(name.size(), 2) + number(padding.size(), 2) +
            name + padding + data;
    const std::string wide = number(data.size(), 8) + number(data.size(), 8) + number(at, 8);
    const std::string extra = options.is_zip64 ? number(1, 2) + number(24, 2) + wide : "";
    directory += "PK\1\2" + number(0, 6) + number(options.method, 2) + number(0, 8) +
                 field(data.size()) + field(data.size()) + number(name.size(), 2) +
                 number(extra.size(), 2) + std::string(10, '\0') + field(at) + name + extra;
  }
  const std::uint64_t start = options.base + body.size();
  body += directory;
  if (options.is_zip64) {
    body += "PK\6\6" + std::string(36, '\0') + number(directory.size(), 8) + number(start, 8);
    body += "PK\6\7" + number(0, 4) + number(start + directory.size(), 8) + number(1, 4);
  }
  return body + "PK\5\6" + number(0, 8) + field(directory.size()) + field(start) + number(0, 2);
}

}  // namespace outrider::testing
