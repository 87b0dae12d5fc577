#pragma once

#include <cstdint>
#include <vector>

#include "grammar/match/list_rule.h"

namespace outrider::grammar {

enum class Order : std::uint8_t { kListed, kAny };

struct Member {
  const Rule* rule;  // its key and its value
  bool is_required;
};

// The inside of an object: some of `members`, each once, and then `others`. The bounds and the
// separator of that list are the whole object's. Null if no object fits the bounds.
const Rule* object_rule(std::vector<Member> members, Order order, List others, Rules& rules);

}  // namespace outrider::grammar
