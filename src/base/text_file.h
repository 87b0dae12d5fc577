#pragma once

#include <cstddef>
#include <string>

namespace outrider {

constexpr std::size_t kMaxTextFileBytes = std::size_t{256} << 20;

// The file's text without a byte-order mark, and as UTF-8 if it was UTF-16. Throws an Error that
// names the file if it cannot be read, is larger than the limit, or is in another wide encoding.
std::string read_text_file(const std::string& path);

}  // namespace outrider
