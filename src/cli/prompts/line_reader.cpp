#include "cli/prompts/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace outrider {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::size_t kChunkBytes = 1 << 16;
constexpr std::string_view kBlank = " \t\r\n";

int open_for_reading(const std::string& path) {
  if (path == "-") return STDIN_FILENO;
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
    fail("{}: expected a file, found a folder", path);
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail("{}: cannot be read: {}", path, std::strerror(errno));
  return descriptor;
}

}  // namespace

LineReader::LineReader(const std::string& path, std::size_t max_line_bytes)
    : name_(path == "-" ? "standard input" : path),
      max_line_bytes_(max_line_bytes),
      descriptor_(open_for_reading(path)) {}

LineReader::~LineReader() {
  if (descriptor_ != STDIN_FILENO) close(descriptor_);
}

std::string_view LineReader::head() {
  while (true) {
    std::string_view text = chunk_;
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    // A bracket alone on its line says too little.
    const bool has_line = text.find('\n', text.find_first_not_of(" \t\r\n[{")) != text.npos;
    if (has_line) return text;
    if (ended_ || text.size() >= kChunkBytes) {
      returns_end_lines_ = text.find('\n') == text.npos && text.find('\r') < text.size() - 1;
      if (returns_end_lines_) std::ranges::replace(chunk_, '\r', '\n');
      return text;
    }
    fill(/*wait=*/true);
  }
}

std::optional<LineReader::Line> LineReader::read(bool wait) {
  while (true) {
    const std::string_view rest = std::string_view(chunk_).substr(taken_);
    const std::size_t end = find_end_(rest);
    const std::string_view part = rest.substr(0, end);
    line_.too_long |= line_.text.size() + part.size() > max_line_bytes_;
    if (!line_.too_long) line_.text += part;
    const std::string_view used = rest.substr(0, part.size() + 1);
    newlines_ += std::ranges::count(used, '\n');
    taken_ += used.size();
    if (end == std::string_view::npos && !ended_) {
      if (!fill(wait)) return std::nullopt;
    } else if (auto line = finish_line(); line || end == std::string_view::npos) {
      return line;
    }
  }
}

// False if that would mean waiting, and `wait` is not set.
bool LineReader::fill(bool wait) {
  pollfd waiting{.fd = descriptor_, .events = POLLIN};
  chunk_.erase(0, std::exchange(taken_, 0));
  ssize_t count = -1;
  while (count < 0) {
    if (poll(&waiting, 1, wait ? -1 : 0) == 0) return false;
    char bytes[kChunkBytes];
    count = ::read(descriptor_, bytes, sizeof bytes);
    if (count >= 0) {
      decoder_.decode({bytes, static_cast<std::size_t>(count)}, chunk_);
    } else if (errno != EINTR && errno != EAGAIN) {
      fail("{}: cannot be read: {}", name_, std::strerror(errno));
    }
  }
  if (returns_end_lines_) std::ranges::replace(chunk_, '\r', '\n');
  ended_ = count == 0;
  return true;
}

std::optional<LineReader::Line> LineReader::finish_line() {
  Line line = std::exchange(line_, Line{.number = newlines_ + 1});
  std::string& text = line.text;
  // Files that were joined with `cat` have a mark on later lines too.
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\r')) text.pop_back();
  const std::size_t start = text.find_first_not_of(kBlank);
  if (!line.too_long && start == std::string::npos) return std::nullopt;
  line.number += std::ranges::count(std::string_view(text).substr(0, start), '\n');
  return line;
}

}  // namespace outrider
