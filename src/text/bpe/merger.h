#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/token.h"
#include "text/vocabulary.h"

namespace outrider::bpe {

// Merging takes some 50 bytes of memory for each byte of a piece.
constexpr std::size_t kMaxPieceBytes = std::size_t{4} << 20;

struct Merge {
  std::int32_t rank = 0;  // the lowest merges first
  Token result = 0;
};

// The token of each single byte. A byte without one is dropped from text.
using ByteTokens = std::array<std::optional<Token>, 256>;
ByteTokens byte_tokens_of(const Vocabulary& vocabulary);

// Byte-pair merging in O(n log n). Holds buffers to reuse from piece to piece, on one thread.
class Merger {
 public:
  // What two adjacent tokens merge into, if anything; `joined` is the text that they span.
  using Rule = FunctionRef<std::optional<Merge>(Token left, Token right, std::string_view joined)>;

  // Starts from the bytes of `piece` and applies the lowest merge, leftmost first, until none is
  // left.
  void append_tokens(std::string_view piece, const ByteTokens& byte_tokens, Rule rule,
                     std::vector<Token>& tokens);

 private:
  static constexpr std::int32_t kNone = -1;

  struct Symbol {
    Token token;
    std::uint32_t begin, end;     // in the piece
    std::int32_t previous, next;  // in symbols_
    std::optional<Merge> with_next;
  };

  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> queue_;  // a min-heap of (rank, symbol); stale entries are skipped
};

// A tokenizer.json's list of merges, as an open-addressing table.
class MergeTable {
 public:
  explicit MergeTable(std::size_t capacity);

  void insert(Token left, Token right, Merge merge);
  std::optional<Merge> find(Token left, Token right) const;

 private:
  struct Slot {
    Token left = -1;
    Token right = -1;
    Merge merge;
  };
  std::size_t slot_of(Token left, Token right) const;

  std::vector<Slot> slots_;  // a power of two, never full
};

}  // namespace outrider::bpe
