#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/token.h"
#include "grammar/match/machine.h"
#include "grammar/match/masks.h"

namespace outrider::grammar {

// Immutable once compiled, so any threads may share it.
struct Grammar {
  Rules rules;
  const Rule* root = nullptr;
  std::shared_ptr<const Masks> masks;
  std::uint64_t number = 0;  // no other grammar of those masks has had it
};

// One sequence's position in a grammar. It knows nothing of stop tokens. After it has thrown (see
// Machine), it is of no more use.
class Matcher {
 public:
  Matcher(std::shared_ptr<const Grammar> grammar, std::stop_token cancelled);

  // A refused token changes nothing.
  bool accept(Token token);
  void roll_back(std::size_t tokens);

  bool is_complete();
  // `mask` has a bit for each token of the model's vocabulary.
  void fill(Mask mask);
  // The spelled text that must come next, cut to `max_bytes`.
  std::string forced_text(std::size_t max_bytes);

 private:
  State state();
  void restart();

  std::shared_ptr<const Grammar> grammar_;
  std::stop_token cancelled_;
  std::optional<Machine> machine_;  // made by the thread that first uses it
  std::size_t restart_bytes_ = 0;
  std::vector<Token> tokens_;
  std::vector<State> states_;  // after each prefix of tokens_, the empty one first
  std::map<State, std::vector<std::uint32_t>> costly_masks_;
};

}  // namespace outrider::grammar
