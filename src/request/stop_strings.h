#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/constraint.h"
#include "text/detokenizer.h"

namespace outrider {

// Finds stop strings in an output that arrives token by token, in time linear in its length.
// Copies share the strings and their tables.
class StopScanner {
 public:
  struct Match {
    std::string stop;
    std::size_t overshoot;  // bytes of the last text that follow the match
  };

  // No stop is empty. A match that ends within the first `min_tokens` tokens does not count.
  StopScanner(const std::vector<std::string>& stops, int min_tokens);

  bool has_stops() const { return !patterns_->empty(); }

  // Takes the next token's text. The match that ends first wins, and then the first stop listed.
  std::optional<Match> scan(std::string_view text);

  // How many of the last bytes may be the start of a match.
  std::size_t undecided() const;

 private:
  // Knuth, Morris and Pratt's automaton.
  struct Pattern {
    explicit Pattern(std::string stop);
    std::size_t next(std::size_t state, char byte) const;

    std::string text;
    std::vector<std::size_t> border;  // of each prefix, by its length
  };

  std::shared_ptr<const std::vector<Pattern>> patterns_;
  std::vector<std::size_t> matched_;  // bytes, by pattern
  int exempt_tokens_;
};

// `inner`, which may be null, ending also with the token that completes a stop string.
std::unique_ptr<Constraint> with_stop_strings(std::unique_ptr<Constraint> inner,
                                              Detokenizer detokenizer, StopScanner scanner);

}  // namespace outrider
