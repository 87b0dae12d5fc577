#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/budget.h"
#include "grammar/regex/char_set.h"

namespace outrider::grammar {

class Dfa;
using DfaPtr = std::shared_ptr<const Dfa>;

// A set of texts, as a deterministic automaton over characters. It starts in state 0, and every
// state leads to a match. So the empty set has no states.
class Dfa {
 public:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Edge {
    char32_t low;
    char32_t high;
    std::uint32_t to;
  };

  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // ascending

    // Past the last edge so far.
    void add(char32_t low, char32_t high, std::uint32_t to);
  };

  // Drops the states that lead to no match.
  explicit Dfa(std::vector<State> states);

  static DfaPtr everything();
  // From `min` to `max` of `characters`.
  static DfaPtr repeating(const CharSet& characters, std::uint32_t min, std::uint32_t max);
  // `words` are sorted, and valid UTF-8.
  static DfaPtr of_words(std::span<const std::string> words);

  std::uint32_t size() const { return static_cast<std::uint32_t>(states_.size()); }
  bool is_empty() const { return states_.empty(); }
  bool is_everything() const;
  bool accepts(std::uint32_t state) const { return states_[state].accepts; }
  bool matches(std::string_view text) const;
  std::string shortest_match() const;

  std::span<const Edge> edges(std::uint32_t state) const { return states_[state].edges; }
  // Those that hold `code` or later characters.
  std::span<const Edge> edges_from(std::uint32_t state, char32_t code) const {
    const std::span<const Edge> all = edges(state);
    return {std::ranges::lower_bound(all, code, {}, &Edge::high), all.end()};
  }
  std::uint32_t next(std::uint32_t state, char32_t code) const {
    const std::span<const Edge> rest = edges_from(state, code);
    return !rest.empty() && rest.front().low <= code ? rest.front().to : kNone;
  }

  // For each state, the fewest characters that lead to a match.
  const std::vector<std::uint32_t>& distances() const { return distances_; }

 private:
  std::vector<State> states_;
  std::vector<std::uint32_t> distances_;
};

// Throws an Error if an automaton of that many states is past the limit.
void check_state_count(std::size_t count);

DfaPtr intersect(const DfaPtr& a, const DfaPtr& b, Budget& budget);
DfaPtr unite(const DfaPtr& a, const DfaPtr& b, Budget& budget);
DfaPtr subtract(const DfaPtr& a, const DfaPtr& b, Budget& budget);

}  // namespace outrider::grammar
