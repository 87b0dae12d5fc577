#pragma once

#include <cstddef>
#include <string>

namespace outrider {

constexpr std::size_t kMaxTextFileBytes = std::size_t{256} << 20;

// The file's text without a byte-order mark. Throws an Error that names the file if it cannot be
// read, is larger than the limit, or is saved as UTF-16.
std::string read_text_file(const std::string& path);

}  // namespace outrider
