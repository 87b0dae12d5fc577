#include "base/log.h"

#include <poll.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <climits>
#include <mutex>

namespace outrider::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  if (level == Level::kDebug) return spdlog::level::debug;
  if (level == Level::kInfo) return spdlog::level::info;
  return level == Level::kWarning ? spdlog::level::warn : spdlog::level::err;
}

class StandardError final : public spdlog::sinks::sink {
 public:
  void never_wait() {
    const std::lock_guard lock(mutex_);
    may_wait_ = false;
  }

  void log(const spdlog::details::log_msg& line) override {
    const std::lock_guard lock(mutex_);
    if (may_wait_) return stream_.log(line);
    if (dropped_ > 0 && has_room()) {
      const std::string notice =
          fmt::format("{} lines of the log were dropped, since nothing read them", dropped_);
      stream_.log({"", spdlog::level::warn, notice});
      dropped_ = 0;
    }
    if (dropped_ > 0 || !has_room()) {
      ++dropped_;
      return;
    }
    // A pipe that has room takes PIPE_BUF bytes at once, the line's time and level among them.
    constexpr std::size_t kMaxTextBytes = PIPE_BUF - 64;
    spdlog::details::log_msg cut = line;
    cut.payload = {line.payload.data(), std::min(line.payload.size(), kMaxTextBytes)};
    stream_.log(cut);
  }

  void flush() override { stream_.flush(); }
  void set_pattern(const std::string& pattern) override { stream_.set_pattern(pattern); }
  void set_formatter(std::unique_ptr<spdlog::formatter> formatter) override {
    stream_.set_formatter(std::move(formatter));
  }

 private:
  // A reader gets a moment to catch up, unless it has already failed to.
  bool has_room() const {
    constexpr int kPatienceMilliseconds = 20;
    pollfd stream{.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&stream, 1, dropped_ > 0 ? 0 : kPatienceMilliseconds) > 0;
  }

  std::mutex mutex_;
  spdlog::sinks::stderr_color_sink_st stream_;
  bool may_wait_ = true;
  std::size_t dropped_ = 0;
};

// The character of two or three bytes that starts `text`, or 0.
char32_t wide_character(std::string_view text) {
  const auto byte = [&](std::size_t i) -> char32_t {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0;
  };
  if (byte(1) >> 6 != 2) return 0;
  if (byte(0) >> 5 == 6) return (byte(0) & 31) << 6 | (byte(1) & 63);
  if (byte(0) >> 4 != 14 || byte(2) >> 6 != 2) return 0;
  return (byte(0) & 15) << 12 | (byte(1) & 63) << 6 | (byte(2) & 63);
}

// Unicode's Bidi_Control characters, and its separators of lines and paragraphs.
bool rearranges_text(char32_t code) {
  return code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

void to_standard_error(Level least) {
  auto logger = std::make_shared<spdlog::logger>("", std::make_shared<StandardError>());
  logger->set_pattern("%H:%M:%S %^%l%$: %v");
  logger->set_level(to_spdlog(least));
  spdlog::set_default_logger(std::move(logger));
}

void never_wait() {
  for (const auto& sink : spdlog::default_logger_raw()->sinks()) {
    if (auto* stream = dynamic_cast<StandardError*>(sink.get())) stream->never_wait();
  }
}

void write(Level level, std::string_view line) {
  const std::string safe = printable(line);
  spdlog::default_logger_raw()->log(to_spdlog(level), spdlog::string_view_t(safe));
}

std::string printable(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const char32_t code = wide_character(text.substr(i));
    const std::size_t more_bytes = byte < 0xe0 ? 1 : 2;
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\x{:02x}", byte);
    } else if (code >= 0x80 && code < 0xa0) {  // controls too, and some terminals obey them
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(code));
      i += more_bytes;
    } else if (rearranges_text(code)) {
      result += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
      i += more_bytes;
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace outrider::log
