#pragma once

#include <cstdint>

#include "grammar/match/rule.h"
#include "grammar/schema/text_set.h"

namespace outrider::grammar {

enum class Encoding : std::uint8_t {
  kBytes,  // each byte is a character of the set, so markers fit too
  kUtf8,
  kJson,  // UTF-8 in quotes, with any escapes
};

// The texts of a set. Most of the vocabulary may fit inside one, so masks walk it by its cursor
// alone, without a Machine.
class TextRule : public Rule {
 public:
  // The automaton's state, the number of characters, and how far a character has got.
  using Cursor = decltype(Frame::at);

  // `texts` is not empty.
  TextRule(TextSet texts, Encoding encoding, Budget& budget);

  bool advance(Cursor& cursor, std::uint8_t byte) const;
  bool can_end(const Cursor& cursor) const;
  // One that stands for all from which the same texts of up to `bytes` fit.
  Cursor typical(Cursor cursor, std::uint32_t bytes) const;
  // Whether its masks are worth keeping.
  bool is_long() const { return texts_.max > 1; }

  void expand(const Frame& frame, Closure& closure) const override;
  bool read(Frame& frame, std::uint8_t byte, Machine& /*machine*/) const override {
    return advance(frame.at, byte);
  }

 private:
  bool start_character(Cursor& cursor, std::uint8_t byte) const;
  bool continue_character(Cursor& cursor, std::uint32_t bits, int length, int lacking) const;
  bool continue_escape(Cursor& cursor, std::uint8_t byte) const;
  bool continue_code(Cursor& cursor, std::uint8_t byte) const;
  bool take(Cursor& cursor, char32_t code) const;
  bool can_take_any(const Cursor& cursor, char32_t low, char32_t high) const;

  TextSet texts_;
  Lengths lengths_;
  Encoding encoding_;
  std::uint32_t farthest_;  // of the automaton's states, from a match
};

}  // namespace outrider::grammar
