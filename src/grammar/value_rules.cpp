#include "grammar/value_rules.h"

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/matcher.h"
#include "grammar/rules.h"
#include "grammar/spelling.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

// EBNF defines rules with "::=", and Lark with ":".
Json user_grammar(const std::string& source, std::string_view field) {
  const bool is_lark = source.find("::=") == source.npos;
  const std::string_view definer = is_lark ? ":" : "::=";
  int count = 0;
  for (auto at = source.find(definer); at != source.npos; at = source.find(definer, at + 1))
    ++count;
  if (count > kMaxGrammarRules) fail("{}: more than {} rules", field, kMaxGrammarRules);
  Json rule = rules::ebnf(source);
  if (is_lark) rule["syntax"] = "lark";
  return rule;
}

// The format of a structural tag. The older kind lists `structures` and `triggers` instead.
Json format_of_tag(const Json& tag, std::string_view field) {
  if (const Json* format = member(tag, "format")) return *format;
  const Json* structures = member(tag, "structures");
  const Json* triggers = member(tag, "triggers");
  if (!structures || !triggers) fail("{}: expected format, or structures and triggers", field);
  Json tags = Json::array();
  for (const Json& structure : *structures) {
    const Json* begin = member(structure, "begin");
    const Json* schema = member(structure, "schema");
    const Json* end = member(structure, "end");
    if (!begin || !schema || !end) fail("{}: each structure needs begin, schema and end", field);
    tags.push_back({{"type", "tag"},
                    {"begin", *begin},
                    {"content", {{"type", "json_schema"}, {"json_schema", *schema}}},
                    {"end", *end}});
  }
  return {{"type", "triggered_tags"}, {"triggers", *triggers}, {"tags", tags}};
}

}  // namespace

Json ValueRules::answer(const StructuredOutput& output) {
  if (output.source.size() > kMaxSourceBytes) {
    fail("{}: larger than {} bytes", output.field, kMaxSourceBytes);
  }
  using Kind = StructuredOutput::Kind;
  if (output.kind == Kind::kRegex) return regex(output.source, output.field);
  if (output.kind == Kind::kGrammar) return user_grammar(output.source, output.field);
  const Json source = parse_json(output.source, output.field);
  if (output.kind == Kind::kJsonSchema) {
    return json(source, source, Unenforceable::kRefuse, output.field);
  }
  Json format = format_of_tag(source, output.field);
  adopt_tag(format, output.field);
  return format;
}

Json ValueRules::json(const Json& root, const Json& schema, Unenforceable policy,
                      std::string_view field) {
  const std::string source = dump_json(self_contained_schema(root, schema, policy, field));
  const std::string ebnf = ebnf_of_json_schema(source, field);
  count(ebnf, field);
  return rules::ebnf(ebnf);
}

Json ValueRules::regex(const std::string& pattern, std::string_view field) {
  check_pattern(pattern, field);
  count(pattern, field);
  check_regex_syntax(pattern, field);
  return rules::pattern(pattern);
}

void ValueRules::count(std::string_view rule, std::string_view field) {
  ebnf_bytes_ += rule.size();
  if (ebnf_bytes_ > kMaxEbnfBytes) {
    fail("{}: the request's schemas make a grammar of more than {} bytes", field, kMaxEbnfBytes);
  }
}

// Checks the schemas, patterns and grammars in a request's own tag, and spells its markers.
void ValueRules::adopt_tag(Json& rule, std::string_view field) {
  if (rule.is_string()) rule = respelled(tokenizer_, text_of(rule));
  if (!rule.is_structured()) return;
  const Json* schema = member(rule, "json_schema");
  const Json* pattern = member(rule, "pattern");
  const Json* grammar = member(rule, "grammar");
  if (schema && rule.size() == 2) {  // with none of xgrammar's options
    rule = json(*schema, *schema, Unenforceable::kRefuse, field);
  } else if (schema) {
    rule["json_schema"] = self_contained_schema(*schema, *schema, Unenforceable::kRefuse, field);
  } else if (pattern && pattern->is_string()) {
    check_pattern(text_of(*pattern), field);
  } else if (grammar && grammar->is_string()) {
    rule = user_grammar(text_of(*grammar), field);
  } else {
    for (Json& part : rule) adopt_tag(part, field);
  }
}

}  // namespace outrider
