#pragma once

#include <vector>

#include "base/token.h"

namespace outrider {

// A prompt with the target's greedy answer, and the places at which drafters are tried on it.
struct Script {
  std::vector<Token> tokens;
  std::vector<int> rounds;  // the tokens known at each: ascending, from 2, and never all
};

}  // namespace outrider
