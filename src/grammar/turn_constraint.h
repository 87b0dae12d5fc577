#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "engine/constraint.h"
#include "grammar/match/matcher.h"
#include "grammar/thinking_budget.h"

namespace outrider {

// What all the sequences of one request share.
struct TurnLimits {
  std::shared_ptr<const Tokenizer> tokenizer;
  int vocab_size;
  std::vector<Token> stop_tokens;
  int min_tokens;
  Section first;
  std::shared_ptr<const grammar::Grammar> grammar;  // null if there is only a budget
  std::optional<ThinkingBudget> budget;
};

// Once `ended` is set, work on a mask stops by throwing.
std::unique_ptr<Constraint> make_turn_constraint(std::shared_ptr<const TurnLimits> limits,
                                                 std::stop_token ended);

}  // namespace outrider
