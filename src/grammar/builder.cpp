#include "grammar/builder.h"

namespace outrider::grammar {

const Rule* Builder::text(const TextSet& texts, Encoding encoding) {
  const Rule*& rule = texts_[{texts, encoding}];
  if (!rule && !texts.is_empty(budget)) rule = rules.make<TextRule>(texts, encoding, budget);
  return rule;
}

DfaPtr Builder::without(const std::vector<std::string>& words, Unit unit) {
  DfaPtr& texts = exclusions_[{words, unit}];
  if (!texts) texts = texts_without(words, unit, budget);
  return texts;
}

}  // namespace outrider::grammar
