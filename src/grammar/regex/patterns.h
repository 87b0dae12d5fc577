#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "grammar/budget.h"
#include "grammar/regex/dfa.h"

namespace outrider::grammar {

// Compiles the regular expressions of one request, each once. The syntax is ECMAScript's, with
// the common additions of Python and Rust. A function throws an Error for a pattern that is
// malformed, past the limits, or has a lookbehind or a backreference.
class Patterns {
 public:
  explicit Patterns(Budget& budget) : budget_(budget) {}

  // The texts that hold a match, as in a schema.
  DfaPtr search(std::string_view pattern) { return compile(pattern, true); }
  // The texts that are a match.
  DfaPtr whole(std::string_view pattern) { return compile(pattern, false); }

 private:
  class Reader;

  DfaPtr compile(std::string_view pattern, bool searches);
  const CharSet& property(std::string_view name);

  Budget& budget_;
  std::map<std::pair<std::string, bool>, DfaPtr> compiled_;
  std::map<std::string, CharSet, std::less<>> properties_;
};

enum class Unit : std::uint8_t { kCharacter, kByte };

// The texts that hold none of `words`.
DfaPtr texts_without(std::span<const std::string> words, Unit unit, Budget& budget);

}  // namespace outrider::grammar
