#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

  // Call before scanning what a token adds.
  void count_token() { ++tokens_; }

  // Takes more text. The match that ends first wins, and then the first stop listed. One that ends
  // within the first `exempt_bytes` does not count.
  std::optional<Match> scan(std::string_view text, std::size_t exempt_bytes = 0);

  // No match will span this point.
  void restart();

  // The stop that is `marker`, but for blanks around it.
  std::optional<std::string> stop_spelling(std::string_view marker) const;

  // How many of the last bytes may be the start of a match.
  std::size_t undecided() const;

 private:
  bool is_exempt() const { return tokens_ <= min_tokens_; }

  // Knuth, Morris and Pratt's automaton.
  struct Pattern {
    explicit Pattern(std::string stop);
    std::size_t next(std::size_t state, char byte) const;

    std::string text;
    std::vector<std::size_t> border;  // of each prefix, by its length
  };

  std::shared_ptr<const std::vector<Pattern>> patterns_;
  std::vector<std::size_t> matched_;  // bytes, by pattern
  int min_tokens_;
  int tokens_ = 0;
};

}  // namespace outrider
