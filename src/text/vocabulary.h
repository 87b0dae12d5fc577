#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace outrider {

constexpr int kMaxVocabularySize = 1 << 22;

enum class TokenKind : std::uint8_t {
  kUnused,    // an id that the file does not define, such as a padding row of the embedding
  kOrdinary,  // made by byte-pair merges
  kAdded,     // a marker that stays in decoded text, such as Qwen's <think>
  kSpecial,   // a marker that skip_special_tokens drops
};

// The bytes and kind of every token. Lookups take any id: one out of range is unused and empty.
class Vocabulary {
 public:
  // Defines `token`, which is in [0, kMaxVocabularySize). An ordinary token that is defined again
  // as a marker can still be found by find_ordinary.
  void define(Token token, std::string_view bytes, TokenKind kind);

  // The highest id plus one.
  int size() const { return static_cast<int>(entries_.size()); }
  std::string_view bytes(Token token) const;
  TokenKind kind(Token token) const;

  // Whether it gives a prompt its structure: a special token, or an added one in brackets, such as
  // <tool_call>. Other added tokens are just more words.
  bool is_control(Token token) const;

  // Prefers a marker to an ordinary token of the same bytes.
  std::optional<Token> find(std::string_view bytes) const;
  std::optional<Token> find_ordinary(std::string_view bytes) const;

 private:
  struct Span {
    std::uint32_t offset = 0;  // into arena_
    std::uint32_t length = 0;
  };
  struct Entry {
    Span span;
    TokenKind kind = TokenKind::kUnused;
  };

  // An open-addressing table from bytes to token: real vocabularies have 200,000 short entries.
  class Index {
   public:
    void insert(std::string_view arena, Span span, Token token);
    std::optional<Token> find(std::string_view arena, std::string_view bytes) const;

   private:
    struct Slot {
      Span span;
      Token token = -1;
    };
    std::size_t slot_of(std::string_view arena, std::string_view bytes) const;

    std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, at most half full
    std::size_t used_ = 0;
  };

  std::string arena_;
  std::vector<Entry> entries_;
  Index ordinary_;
  Index markers_;
};

}  // namespace outrider
