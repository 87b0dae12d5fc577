#include "cli/terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/log.h"

namespace outrider {

Terminal::Terminal(std::FILE* stream)
    : stream_(stream),
      is_terminal_(isatty(fileno(stream)) != 0),
      has_colour_(is_terminal_ && std::getenv("NO_COLOR") == nullptr) {}

void Terminal::write(std::string_view text) const {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stream_) != text.size() ||
      std::fflush(stream_) != 0) {
    fail("cannot write the output: {}", std::strerror(errno));
  }
}

std::string Terminal::harmless(std::string_view text) const {
  if (!is_terminal_) return std::string(text);
  std::string result;
  for (std::size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;) {
    result += log::printable(text.substr(0, end)) + text[end];
    text.remove_prefix(end + 1);
  }
  return result + log::printable(text);
}

std::string Terminal::styled(Style style, std::string_view text) const {
  if (!has_colour_ || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text);
}

}  // namespace outrider
