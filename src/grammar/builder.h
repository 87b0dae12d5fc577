#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/budget.h"
#include "grammar/match/rules.h"
#include "grammar/match/text_rule.h"
#include "grammar/regex/patterns.h"

namespace outrider::grammar {

// What the parts of one grammar share while they are compiled under one budget.
class Builder {
 public:
  Builder(Rules& rules, Budget budget) : rules(rules), budget(std::move(budget)) {}
  Builder(const Builder&) = delete;

  // Equal sets get one rule, and so share their masks. Null for an empty set.
  const Rule* text(const TextSet& texts, Encoding encoding);
  // A whole match.
  const Rule* pattern(std::string_view regex) {
    return text({patterns.whole(regex)}, Encoding::kUtf8);
  }
  // Any spelled text that holds none of `words`.
  const Rule* text_without(const std::vector<std::string>& words) {
    return text({without(words, Unit::kByte)}, Encoding::kBytes);
  }
  DfaPtr without(const std::vector<std::string>& words, Unit unit);

  Rules& rules;
  Budget budget;
  Patterns patterns{budget};

 private:
  std::map<std::pair<TextSet, Encoding>, const Rule*> texts_;
  std::map<std::pair<std::vector<std::string>, Unit>, DfaPtr> exclusions_;
};

}  // namespace outrider::grammar
