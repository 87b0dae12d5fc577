#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace outrider::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  if (level == Level::kDebug) return spdlog::level::debug;
  if (level == Level::kInfo) return spdlog::level::info;
  return level == Level::kWarning ? spdlog::level::warn : spdlog::level::err;
}

}  // namespace

void to_standard_error(Level least) {
  auto logger =
      std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  logger->set_pattern("%H:%M:%S %^%l%$: %v");
  logger->set_level(to_spdlog(least));
  spdlog::set_default_logger(std::move(logger));
}

void write(Level level, std::string_view line) {
  const std::string safe = printable(line);
  spdlog::default_logger_raw()->log(to_spdlog(level), spdlog::string_view_t(safe));
}

std::string printable(std::string_view text) {
  std::string result;
  const auto byte_at = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  for (std::size_t i = 0; i < text.size(); ++i) {
    // U+0080 to U+009F are controls too, and some terminals obey them.
    const bool is_wide = byte_at(i) == 0xc2 && i + 1 < text.size() && byte_at(i + 1) >> 5 == 4;
    i += is_wide;
    if (is_wide || byte_at(i) < 0x20 || byte_at(i) == 0x7f) {
      result += fmt::format("\\x{:02x}", byte_at(i));
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace outrider::log
