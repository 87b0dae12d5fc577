#pragma once

#include <string>

namespace outrider::utf8 {

constexpr char32_t kReplacement = 0xfffd;

// A code that is no character gives kReplacement.
inline void append(std::string& text, char32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) code = kReplacement;
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80 >> more | code >> 6 * more));
  for (int i = more - 1; i >= 0; --i)
    text.push_back(static_cast<char>(0x80 | (code >> 6 * i & 63)));
}

}  // namespace outrider::utf8
