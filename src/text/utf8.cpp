#include "text/utf8.h"

#include <algorithm>

namespace outrider::utf8 {
namespace {

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }
bool starts_a_sequence(unsigned char byte) { return byte >= 0xc2 && byte <= 0xf4; }

Character last(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation(text[start])) --start;
  return first(text.substr(start));
}

}  // namespace

Character first(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  if (!starts_a_sequence(lead)) return {.length = 1};
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range excludes overlong forms, surrogates and codes past U+10FFFF.
  unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  char32_t code = lead & (0x7f >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {.length = i};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {.length = i};
    code = code << 6 | (byte & 0x3f);
    low = 0x80;
    high = 0xbf;
  }
  return {code, length, true};
}

bool is_valid(std::string_view text) {
  while (!text.empty()) {
    const Character character = first(text);
    if (!character.valid) return false;
    text.remove_prefix(character.length);
  }
  return true;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character character = first(bytes);
    append(text, character.code);
    bytes.remove_prefix(character.length);
  }
  return text;
}

std::size_t incomplete_suffix(std::string_view bytes) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, bytes.size()); ++length) {
    const std::string_view suffix = bytes.substr(bytes.size() - length);
    if (!starts_a_sequence(suffix[0])) continue;
    const Character character = first(suffix);
    return !character.valid && character.length == length ? length : 0;
  }
  return 0;
}

bool is_white_space(char32_t code) {
  return (code >= 0x09 && code <= 0x0d) || code == 0x20 || code == 0x85 || code == 0xa0 ||
         code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 ||
         code == 0x202f || code == 0x205f || code == 0x3000;
}

std::string_view trim_start(std::string_view text, FunctionRef<bool(char32_t)> is_dropped) {
  while (!text.empty() && is_dropped(first(text).code)) text.remove_prefix(first(text).length);
  return text;
}

std::string_view trim_end(std::string_view text, FunctionRef<bool(char32_t)> is_dropped) {
  while (!text.empty() && is_dropped(last(text).code)) text.remove_suffix(last(text).length);
  return text;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLength = 80;
  if (text.size() <= kLength) return repaired(text);
  text = text.substr(0, kLength);
  return repaired(text.substr(0, kLength - incomplete_suffix(text))) + "...";
}

}  // namespace outrider::utf8
