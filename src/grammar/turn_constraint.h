#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/constraint.h"
#include "grammar/matcher.h"
#include "grammar/thinking_budget.h"

namespace outrider {

// What all the sequences of one request share.
struct TurnLimits {
  std::shared_ptr<const Tokenizer> tokenizer;
  int vocab_size;
  std::vector<Token> stop_tokens;
  int min_tokens;
  bool starts_in_reasoning;
  std::optional<CompiledGrammar> grammar;
  std::optional<ThinkingBudget> budget;
};

std::unique_ptr<Constraint> make_turn_constraint(std::shared_ptr<const TurnLimits> limits);

}  // namespace outrider
