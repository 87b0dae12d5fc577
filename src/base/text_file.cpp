#include "base/text_file.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text_decoder.h"

namespace outrider {

std::string read_text_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  if (!file) fail("{}: cannot open: {}", path, std::strerror(errno));
  const auto check_size = [&](std::size_t bytes) {
    if (bytes <= kMaxTextFileBytes) return;
    fail("{}: larger than the limit of {} MiB", path, kMaxTextFileBytes >> 20);
  };
  if (struct stat status{}; fstat(fileno(file.get()), &status) == 0) check_size(status.st_size);

  std::string text;
  TextDecoder decoder;
  std::array<char, 1 << 16> piece;
  for (std::size_t count = 1; count > 0; check_size(text.size())) {  // a pipe has no size
    count = std::fread(piece.data(), 1, piece.size(), file.get());
    if (std::ferror(file.get())) fail("{}: cannot read: {}", path, std::strerror(errno));
    decoder.decode({piece.data(), count}, text);
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (std::string_view(text).substr(0, 4).find('\0') != std::string_view::npos) {
    fail("{}: binary, UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8", path);
  }
  return text;
}

}  // namespace outrider
