#pragma once

#include <cstddef>
#include <string>

namespace outrider {

constexpr std::size_t kMaxTextFileBytes = std::size_t{256} << 20;

// The file's text, as a TextStream decodes it. Throws an Error that names the file if it cannot be
// read, is larger than the limit, or is not text.
std::string read_text_file(const std::string& path);

}  // namespace outrider
