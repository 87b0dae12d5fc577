#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/match/rule.h"

namespace outrider::grammar {

// Stands for a rule that is made later, which is how rules refer to themselves.
class ForwardRule : public Rule {
 public:
  void define(const Rule* rule);  // not null
  void expand(const Frame& frame, Closure& closure) const override;

 private:
  const Rule* rule_ = nullptr;
};

// Owns the rules of a grammar, and combines them. Null is the rule that nothing matches, as an
// argument and as a result. Text is spelled text (see spelling.h).
class Rules {
 public:
  struct Case {
    std::string text;
    const Rule* then = nullptr;  // null if nothing follows the text
  };

  template <class Kind, class... Arguments>
  Kind* make(Arguments&&... arguments) {
    auto rule = std::make_unique<Kind>(std::forward<Arguments>(arguments)...);
    Kind* made = rule.get();
    rules_.push_back(std::move(rule));
    return made;
  }

  const Rule* literal(std::string_view text) { return cases({{std::string(text)}}); }
  // One of them. It costs the same however many there are.
  const Rule* cases(std::vector<Case> all);
  const Rule* sequence(std::vector<const Rule*> parts);
  const Rule* between(std::string_view before, const Rule* inside, std::string_view after);
  const Rule* one_of(std::vector<const Rule*> choices);
  const Rule* maybe(const Rule* rule) { return one_of({rule, literal("")}); }
  const Rule* repeat(const Rule* rule, std::uint32_t min, std::uint32_t max);
  const Rule* any_number_of(const Rule* rule);
  // Ends at the first place where `rule` can.
  const Rule* shortest(const Rule* rule);

 private:
  std::vector<std::unique_ptr<Rule>> rules_;
};

}  // namespace outrider::grammar
