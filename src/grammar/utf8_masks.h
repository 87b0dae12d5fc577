#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace outrider {

class Tokenizer;

// The tokens that keep an output well-formed UTF-8. xgrammar takes an overlong or surrogate
// sequence for one character, but it decodes as several U+FFFD, which would break a maxLength.
class Utf8Masks {
 public:
  // What the last character still lacks. The default is between characters.
  using State = std::uint8_t;

  Utf8Masks(const Tokenizer& tokenizer, int vocab_size);

  // Ill-formed bytes, which a thinking budget can force, lead back to the default.
  static State after(State state, std::string_view bytes);

  // Clears the bits of the tokens that cannot follow.
  void narrow(State state, std::span<std::uint32_t> mask) const;

 private:
  static constexpr State kStates = 8;

  std::array<std::vector<std::uint32_t>, kStates> masks_;
};

}  // namespace outrider
