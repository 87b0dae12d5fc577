#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/prompt_text.h"
#include "text/vocabulary.h"

namespace outrider {

// Text to tokens and back. Immutable once loaded, so any number of threads may share one.
class Tokenizer {
 public:
  // What add_special_tokens puts around a text.
  struct Frame {
    std::vector<Token> before;
    std::vector<Token> after;
  };

  virtual ~Tokenizer() = default;

  // With `add_special_tokens`, the result has what the model expects around a raw prompt (a BOS).
  // Invalid UTF-8 reads as U+FFFD. Throws an Error on a single word of megabytes.
  std::vector<Token> encode(std::string_view text, bool add_special_tokens = false) const;

  // The same for a chat's prompt, of which only markup can give a control token.
  std::vector<Token> encode_prompt(const PromptText& text, bool add_special_tokens = false) const;

  // Always valid UTF-8. Unused ids decode to nothing.
  std::string decode(std::span<const Token> tokens, bool skip_special_tokens = false) const;

  // The highest id plus one. A model's embedding may have more rows.
  int vocabulary_size() const { return vocabulary_.size(); }

  // Raw bytes, which may hold part of a character. Empty for an unused id.
  std::string_view bytes(Token token) const { return vocabulary_.bytes(token); }

  // The token as its file spells it ("Ġthe" in a tokenizer.json). Always valid UTF-8.
  virtual std::string spelling(Token token) const = 0;

  // The one token whose bytes are exactly `text`, such as "</think>" or "[TOOL_CALLS]".
  std::optional<Token> find(std::string_view text) const { return vocabulary_.find(text); }

  TokenKind kind(Token token) const { return vocabulary_.kind(token); }
  bool is_special(Token token) const { return kind(token) == TokenKind::kSpecial; }
  // Whether it is a marker, special or not.
  bool is_added(Token token) const { return is_special(token) || kind(token) == TokenKind::kAdded; }
  bool is_control(Token token) const { return vocabulary_.is_control(token); }

 protected:
  Tokenizer(Vocabulary vocabulary, Frame frame)
      : vocabulary_(std::move(vocabulary)), frame_(std::move(frame)) {}

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  // `text` is valid UTF-8.
  virtual void append_tokens(std::string_view text, std::vector<Token>& tokens) const = 0;
  // Needs overriding if text can give a control token at all.
  virtual void append_prompt_tokens(const PromptText& text, std::vector<Token>& tokens) const {
    append_tokens(text.str(), tokens);
  }

  std::vector<Token> framed(std::vector<Token> tokens) const;

  Vocabulary vocabulary_;
  Frame frame_;
};

// Why a model with tokenizer `draft` cannot draft for one with `target`, or nothing if it can:
// every ordinary token must mean the same in both, while padding and added tokens may differ.
std::optional<std::string> tokenizer_mismatch(const Tokenizer& target, const Tokenizer& draft);

}  // namespace outrider
