#include "grammar/value_rules.h"

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/matcher.h"
#include "grammar/rules.h"
#include "grammar/spelling.h"
#include "grammar/user_grammar.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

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

// Checks the schemas, patterns and grammars in a request's own tag, and spells its markers. A rule
// that holds one of those becomes that kind of rule, so that xgrammar reads nothing unchecked.
void ValueRules::adopt_tag(Json& rule, std::string_view field) {
  if (rule.is_string()) rule = respelled(tokenizer_, text_of(rule));
  if (!rule.is_structured()) return;
  const Json* pattern = member(rule, "pattern");
  const Json* grammar = member(rule, "grammar");
  if (member(rule, "json_schema")) {
    adopt_schema(rule, field);
  } else if (pattern && pattern->is_string()) {
    rule = regex(text_of(*pattern), field);
  } else if (grammar && grammar->is_string()) {
    rule = user_grammar(text_of(*grammar), field);
    count(text_of(rule["grammar"]), field);
  } else {
    for (Json& part : rule) adopt_tag(part, field);
  }
}

void ValueRules::adopt_schema(Json& rule, std::string_view field) {
  const bool is_xml = rule["type"] == "qwen_xml_parameter";
  if (!is_xml) rule["type"] = "json_schema";
  Json& schema = rule["json_schema"];
  if (!is_xml && rule.size() == 2) {  // with none of xgrammar's options
    rule = json(schema, schema, Unenforceable::kRefuse, field);
    return;
  }
  schema = self_contained_schema(schema, schema, Unenforceable::kRefuse, field);
  const Json* excluded = member(rule, "excludes");
  if (excluded && dump_json(*excluded).size() > kMaxLiteralBytes) {
    fail("{}: a schema's excludes are longer than {} bytes", field, kMaxLiteralBytes);
  }
}

}  // namespace outrider
