#include "cli/quantities.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>

namespace outrider {
namespace {

std::optional<double> multiplier_of(std::string_view suffix) {
  if (suffix.empty()) return 1;
  constexpr std::string_view kDecimal = "kmgt";
  constexpr std::string_view kBinary = "KMGT";
  const std::size_t decimal = kDecimal.find(suffix.front());
  const std::size_t binary = kBinary.find(suffix.front());
  const std::size_t power = std::min(decimal, binary);
  const std::string_view unit = suffix.substr(1);
  if (power == std::string_view::npos || !(unit.empty() || unit == "B" || unit == "iB")) {
    return std::nullopt;
  }
  const bool is_binary = unit == "iB" || (unit.empty() && power == binary);
  return std::pow(is_binary ? 1024 : 1000, power + 1);
}

}  // namespace

std::optional<std::int64_t> parse_quantity(std::string_view text) {
  constexpr double kLargest = 0x1p53;
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  const auto multiplier = multiplier_of(text.substr(end - text.data()));
  if (!multiplier || (*multiplier == 1 && number != std::floor(number))) return std::nullopt;
  number *= *multiplier;
  if (!(number >= 0 && number <= kLargest)) return std::nullopt;
  return std::llround(number);
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace outrider
