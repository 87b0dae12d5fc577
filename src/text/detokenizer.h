#pragma once

#include <string>

#include "text/tokenizer.h"

namespace outrider {

// Decodes a stream one token at a time. Each piece is valid UTF-8, and the pieces followed by
// flush() equal Tokenizer::decode of the whole. Cheap to copy; the tokenizer must outlive it.
class Detokenizer {
 public:
  Detokenizer(const Tokenizer& tokenizer, bool skip_special_tokens)
      : tokenizer_(&tokenizer), skip_special_tokens_(skip_special_tokens) {}

  // The text that `token` completes. An incomplete character is held back.
  std::string push(Token token);

  // Ends the stream: U+FFFD if a character was left incomplete, else nothing.
  std::string flush();

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  std::string held_;  // at most three bytes
};

}  // namespace outrider
