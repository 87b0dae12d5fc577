#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/limits.h"
#include "grammar/regex/dfa.h"

namespace outrider::grammar {

// Counts of values stop here.
constexpr std::uint32_t kMany = 4096;

// The texts that an automaton matches, within bounds on their number of characters. The bounds
// stay outside the automaton, whose size they would multiply.
struct TextSet {
  DfaPtr dfa = Dfa::everything();
  std::uint32_t min = 0;
  std::uint32_t max = kUnbounded;

  bool contains(std::string_view text) const;
  bool is_empty(Budget& budget) const;
  std::uint32_t count(Budget& budget) const;
  DfaPtr as_automaton(Budget& budget) const;

  auto operator<=>(const TextSet&) const = default;
};

// Tells whether a text can still reach a match of a length that its set allows.
class Lengths {
 public:
  Lengths(const TextSet& texts, Budget& budget);

  bool can_finish(std::uint32_t state, std::uint32_t length) const {
    if (min_ == 0 && max_ == kUnbounded) return true;
    const std::size_t lacking = min_ - std::min(min_, length);
    const std::uint32_t excess = excess_[std::min(lacking, excess_.size() - 1)][state];
    return excess != Dfa::kNone && length + lacking + excess <= max_;
  }

 private:
  std::uint32_t min_;
  std::uint32_t max_;
  // [n][state]: by how much the shortest way to a match in at least n characters exceeds n. Later
  // rows equal the last.
  std::vector<std::vector<std::uint32_t>> excess_;
};

}  // namespace outrider::grammar
