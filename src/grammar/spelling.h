#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "parsers/markers.h"

// Grammars see a marker token as the byte 0xFF, which no UTF-8 text holds, and then its text. So
// other tokens cannot spell a marker, and no marker fits inside a string or a character class.

namespace outrider {

constexpr std::string_view kMarkerByte = "\xFF";

// Empty for a token that no grammar allows.
std::string spelling(const Tokenizer& tokenizer, Token token);
std::string spelling(const Marker& marker);
// Of each token that both the tokenizer and a model of `vocab_size` have.
std::vector<std::string> spellings(const Tokenizer& tokenizer, int vocab_size);

// `text` with each marker token in it spelled as one.
std::string respelled(const Tokenizer& tokenizer, std::string_view text);

// The tokens of spelled text, as far as it holds whole characters and markers.
std::vector<Token> tokens_of_spelled(const Tokenizer& tokenizer, std::string_view spelled);

}  // namespace outrider
