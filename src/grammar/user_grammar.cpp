#include "grammar/user_grammar.h"

#include <algorithm>

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/rules.h"
#include "grammar/schema.h"
#include "parsers/json_text.h"

// These checks search the text and do not parse it, so no way of quoting hides anything from them.

namespace outrider {
namespace {

constexpr std::string_view kSpaces = " \t\r\n\v\f";

int count_of(std::string_view word, std::string_view source) {
  int count = 0;
  for (auto at = source.find(word); at != source.npos; at = source.find(word, at + 1)) ++count;
  return count;
}

// A pattern is followed by recursion, a level for each of these. An escape may spell any of them.
void check_operators(std::string_view source, std::string_view field) {
  constexpr std::string_view kOperators = "({?*+\\";
  const auto is_operator = [&](char byte) { return kOperators.find(byte) != kOperators.npos; };
  if (std::ranges::count_if(source, is_operator) > kMaxGrammarOperators) {
    fail("{}: more than {} brackets, quantifiers and escapes", field, kMaxGrammarOperators);
  }
}

// Such a rule is written out as one pattern, which can double with each terminal.
void refuse_attribute(std::string_view name, std::string_view source, std::string_view field) {
  for (auto at = source.find(name); at != source.npos; at = source.find(name, at + 1)) {
    const std::string_view before =
        source.substr(0, source.substr(0, at).find_last_not_of(kSpaces) + 1);
    const std::size_t next = source.find_first_not_of(kSpaces, at + name.size());
    if ((before.ends_with('[') || before.ends_with(',')) && next != source.npos &&
        source[next] == '=') {
      fail("{}: a rule's {} attribute is not supported; put that text in the rule", field, name);
    }
  }
}

// The length of the JSON object that `text` starts with; all of it if the object does not end.
std::size_t object_length(std::string_view text) {
  JsonNesting nesting;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (nesting.closes(text[i])) return i + 1;
  }
  return text.size();
}

// Holds each `%json {...}` to the limits of any other schema.
std::string with_checked_schemas(std::string source, std::string_view field) {
  constexpr std::string_view kDirective = "%json";
  for (std::size_t at = 0; (at = source.find(kDirective, at)) != source.npos;) {
    at = source.find_first_not_of(kSpaces, at + kDirective.size());
    if (at == source.npos || source[at] != '{') continue;
    const std::size_t length = object_length(std::string_view(source).substr(at));
    const Json schema = parse_json(source.substr(at, length), field);
    source.replace(at, length,
                   dump_json(self_contained_schema(schema, schema, Unenforceable::kRefuse, field)));
    if (source.size() > kMaxSourceBytes) fail("{}: larger than {} bytes", field, kMaxSourceBytes);
  }
  return source;
}

}  // namespace

Json user_grammar(const std::string& source, std::string_view field) {
  // EBNF defines rules with "::=", and Lark with ":".
  const bool is_lark = source.find("::=") == source.npos;
  if (count_of(is_lark ? ":" : "::=", source) > kMaxGrammarRules) {
    fail("{}: more than {} rules", field, kMaxGrammarRules);
  }
  // EBNF has patterns only in xgrammar's Regex("...").
  if (is_lark || source.find("Regex") != source.npos) check_operators(source, field);
  if (!is_lark) return rules::ebnf(source);

  if (count_of("%lark", source) > kMaxNesting) {
    fail("{}: more than {} uses of %lark", field, kMaxNesting);
  }
  for (const std::string_view name : {"stop", "suffix"}) refuse_attribute(name, source, field);
  Json rule = rules::ebnf(with_checked_schemas(source, field));
  rule["syntax"] = "lark";
  return rule;
}

}  // namespace outrider
