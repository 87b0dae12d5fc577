#include "cli/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace outrider {
namespace {

constexpr std::size_t kChunkBytes = 1 << 16;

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

std::optional<LineReader::Line> LineReader::read(bool wait) {
  while (!ended_) {
    if (taken_ == chunk_.size() && !fill(wait)) return std::nullopt;
    const std::size_t end = std::min(chunk_.find('\n', taken_), chunk_.size());
    line_.too_long |= line_.text.size() + (end - taken_) > max_line_bytes_;
    if (!line_.too_long) line_.text.append(chunk_, taken_, end - taken_);
    taken_ = std::min(end + 1, chunk_.size());
    if (end == chunk_.size() && !ended_) continue;
    if (auto line = finish_line()) return line;
  }
  return std::nullopt;
}

// False if that would mean waiting, and `wait` is not set.
bool LineReader::fill(bool wait) {
  pollfd waiting{.fd = descriptor_, .events = POLLIN};
  ssize_t count = -1;
  while (count < 0) {
    if (poll(&waiting, 1, wait ? -1 : 0) == 0) return false;
    char bytes[kChunkBytes];
    count = ::read(descriptor_, bytes, sizeof bytes);
    if (count >= 0) {
      chunk_.assign(bytes, count);
    } else if (errno != EINTR && errno != EAGAIN) {
      fail("{}: cannot be read: {}", name_, std::strerror(errno));
    }
  }
  taken_ = 0;
  ended_ = count == 0;
  return true;
}

std::optional<LineReader::Line> LineReader::finish_line() {
  Line line = std::exchange(line_, Line{.number = line_.number + 1});
  std::string& text = line.text;
  if (line.number == 1 && (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))) {
    fail("{}: expected UTF-8, found UTF-16; save it as UTF-8", name_);
  }
  // Files that were joined with `cat` have a mark on later lines too.
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\r')) text.pop_back();
  if (!line.too_long && text.find_first_not_of(" \t\r") == std::string::npos) return std::nullopt;
  return line;
}

}  // namespace outrider
