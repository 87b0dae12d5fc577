#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace outrider {

enum class Style : std::uint8_t { kBold = 1, kFaint = 2, kRed = 31, kGreen = 32, kYellow = 33 };

// Standard output or standard error, which may or may not be a terminal.
class Terminal {
 public:
  explicit Terminal(std::FILE* stream);

  // Writes and flushes. Throws an Error if that fails, as on a full disk.
  void write(std::string_view text) const;

  // A model's text as it is, except that a terminal is shown its control characters.
  std::string harmless(std::string_view text) const;

  // `text` in that style on a terminal, unless NO_COLOR is set.
  std::string styled(Style style, std::string_view text) const;

 private:
  std::FILE* stream_;
  bool is_terminal_;
  bool has_colour_;
};

}  // namespace outrider
