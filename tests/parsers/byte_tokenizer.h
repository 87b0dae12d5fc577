#pragma once

#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace outrider::testing {

// A token for each byte, and one for each marker. Those written <|so|> or [SO] are special.
class ByteTokenizer : public Tokenizer {
 public:
  explicit ByteTokenizer(const std::vector<std::string>& markers)
      : Tokenizer(vocabulary_of(markers), {}) {}

  std::string spelling(Token token) const override { return decode({&token, 1}); }

 private:
  static Vocabulary vocabulary_of(const std::vector<std::string>& markers) {
    Vocabulary vocabulary;
    for (Token byte = 0; byte < 256; ++byte) {
      vocabulary.define(byte, std::string(1, static_cast<char>(byte)), TokenKind::kOrdinary);
    }
    for (const std::string& marker : markers) {
      const bool is_special = marker.starts_with("<|") || marker.starts_with('[');
      vocabulary.define(vocabulary.size(), marker,
                        is_special ? TokenKind::kSpecial : TokenKind::kAdded);
    }
    return vocabulary;
  }

  void append_tokens(std::string_view text, std::vector<Token>& tokens) const override {
    for (; !text.empty(); text.remove_prefix(bytes(tokens.back()).size())) {
      tokens.push_back(static_cast<unsigned char>(text[0]));
      for (Token marker = 256; marker < vocabulary_size(); ++marker) {
        if (text.starts_with(bytes(marker))) tokens.back() = marker;
      }
    }
  }
};

}  // namespace outrider::testing
