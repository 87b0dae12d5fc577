#pragma once

#include <span>
#include <vector>

#include "engine/sequence.h"
#include "ops/backend.h"

namespace outrider {

// A sequence whose next tokens are due.
struct Verdict {
  Sequence* sequence;
  int first_logits;       // the root's row; its verified nodes follow, in their order
  std::vector<int> path;  // out: the draft nodes after which a token was sampled
};

// Samples each sequence's next token from its root's logits, and goes on to the child that holds
// that token while there is one. Each token is thus chosen, tested and counted exactly as plain
// decoding would do it. It waits for the back end once, unless a constraint overrules a sample.
void accept(Backend& backend, Matrix logits, std::span<Verdict> verdicts);

// Finishes a sequence if its output so far is all of it. False while its constraint is too busy to
// say; then it must not run.
bool settle(Sequence& sequence);

}  // namespace outrider
