// Reads the fields of a request that shape its answer.

#include <vector>

#include "base/error.h"
#include "grammar/constraint_compiler.h"
#include "grammar/limits.h"
#include "parsers/json_text.h"
#include "text/field.h"

namespace outrider {
namespace {

using Kind = StructuredOutput::Kind;

constexpr const char* kAnyObject = R"({"type": "object"})";

// JSON may come as itself or inside a string.
StructuredOutput from_json(Kind kind, const Field& field) {
  return {kind, field.is_string() ? *field.string() : dump_json(*field.json()), field.path()};
}

StructuredOutput from_choices(const Field& choices) {
  if (!choices.is_list() || choices.json()->empty() || choices.json()->size() > kMaxEnumValues) {
    choices.expected(fmt::format("a list of 1 to {} strings", kMaxEnumValues));
  }
  std::string grammar;
  for (const Field& choice : choices.items()) {
    grammar += grammar.empty() ? "root ::= \"" : " | \"";
    grammar += json_escaped(*choice.required().string()) + '"';
  }
  return {Kind::kGrammar, grammar, choices.path()};
}

void read_response_format(const Field& format, std::vector<StructuredOutput>& found) {
  if (!format) return;
  constexpr std::string_view kTypes[] = {"text", "json_object", "json_schema", "structural_tag"};
  const std::string type = *format["type"].required().one_of(kTypes);
  if (type == "json_object") found.push_back({Kind::kJsonSchema, kAnyObject, format.path()});
  if (type == "structural_tag") found.push_back(from_json(Kind::kStructuralTag, format));
  if (type == "json_schema") {
    found.push_back(from_json(Kind::kJsonSchema, format["json_schema"]["schema"].required()));
  }
}

void read_structured_outputs(const Field& options, std::vector<StructuredOutput>& found) {
  for (const auto& [key, field] : options.members()) {
    if (!field) continue;
    if (key == "json") found.push_back(from_json(Kind::kJsonSchema, field));
    if (key == "structural_tag") found.push_back(from_json(Kind::kStructuralTag, field));
    if (key == "regex") found.push_back({Kind::kRegex, *field.string(), field.path()});
    if (key == "grammar") found.push_back({Kind::kGrammar, *field.string(), field.path()});
    if (key == "choice") found.push_back(from_choices(field));
    if (key == "json_object" && *field.boolean()) {
      found.push_back({Kind::kJsonSchema, kAnyObject, field.path()});
    }
  }
}

}  // namespace

std::optional<StructuredOutput> read_structured_output(const Json& request) {
  const Field body(request);
  std::vector<StructuredOutput> found;
  read_response_format(body["response_format"], found);
  read_structured_outputs(body["structured_outputs"], found);
  if (found.size() > 1) fail("{}: cannot be combined with {}", found[1].field, found[0].field);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace outrider
