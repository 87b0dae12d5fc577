#include "grammar/match/same_value.h"

#include "base/json.h"
#include "grammar/match/number_rule.h"
#include "grammar/match/object_rule.h"
#include "grammar/match/text_rule.h"

namespace outrider::grammar {
namespace {

// Reads valid JSON in our layout, and keeps every digit of its numbers.
class Respeller {
 public:
  Respeller(std::string_view json, Rules& rules) : rest_(json), rules_(rules) {}

  const Rule* value(int depth) {
    if (depth > kMaxDistinctDepth) fail("the output nests too deep");
    if (take("[")) return array(depth);
    if (take("{")) return object(depth);
    if (rest_.starts_with('"')) return string();
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",]}"));
    rest_.remove_prefix(word.size());
    if (word == "null" || word == "true" || word == "false") return rules_.literal(word);
    return rules_.make<NumberRule>(NumberSet::only(Decimal::parse(word)), Notation::kAny);
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  const Rule* string() {
    std::size_t end = 1;
    while (rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    const std::string text = Json::parse(rest_.substr(0, end + 1));
    rest_.remove_prefix(end + 1);
    Budget unlimited(SIZE_MAX, {});
    return rules_.make<TextRule>(TextSet{Dfa::of_words({&text, 1})}, Encoding::kJson, unlimited);
  }

  const Rule* array(int depth) {
    std::vector<const Rule*> parts;
    while (!take("]")) {
      if (take(", ")) parts.push_back(rules_.literal(", "));
      parts.push_back(value(depth + 1));
    }
    return rules_.between("[", rules_.sequence(std::move(parts)), "]");
  }

  const Rule* object(int depth) {
    std::vector<Member> members;
    while (!take("}")) {
      take(", ");
      const Rule* key = string();
      take(": ");
      members.push_back({rules_.sequence({key, rules_.between(": ", value(depth + 1), "")}), true});
    }
    return rules_.between(
        "{", object_rule(std::move(members), Order::kAny, {.separator = ", "}, rules_), "}");
  }

  std::string_view rest_;
  Rules& rules_;
};

}  // namespace

const Rule* same_value(std::string_view json, Rules& rules) {
  return Respeller(json, rules).value(0);
}

}  // namespace outrider::grammar
