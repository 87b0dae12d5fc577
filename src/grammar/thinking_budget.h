#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "parsers/markers.h"

namespace outrider {

// Counts the tokens of reasoning, and closes it once they reach the budget.
class ThinkingBudget {
 public:
  // Where one path of tokens stands.
  struct State {
    static State at(Section first) {
      return {.thinking = first == Section::kReasoning,
              .is_undecided = first == Section::kUndecided};
    }

    bool thinking = false;
    bool is_undecided = false;  // nothing but blanks and the start of the opener has come
    bool has_closed = false;    // the budget has already ended one stretch of reasoning
    int spent = 0;
    std::size_t closer_written = 0;
    std::string recent;  // the last spelled bytes, since a marker may span tokens
  };

  ThinkingBudget(const Tokenizer& tokenizer, OutputFormat format, int tokens);

  State after(State state, Token token) const;

  // The tokens that must come next; none while the budget lasts.
  std::span<const Token> owed(const State& state) const;

 private:
  const Tokenizer& tokenizer_;
  int tokens_;
  std::string opener_;
  bool may_reopen_;
  std::vector<std::string> enders_;
  std::vector<Token> closer_;
  std::vector<Token> second_closer_;
};

}  // namespace outrider
