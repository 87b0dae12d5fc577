// Reads the fields of a request that shape its answer.

#include <vector>

#include "base/error.h"
#include "grammar/constraint_compiler.h"
#include "grammar/limits.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

using Kind = StructuredOutput::Kind;

constexpr const char* kAnyObject = R"({"type": "object"})";

// JSON may come as itself or inside a string.
StructuredOutput from_json(Kind kind, const Json& value, const std::string& field) {
  return {kind, value.is_string() ? text_of(value) : dump_json(value), field};
}

const std::string& read_text(const Json& value, const std::string& field) {
  if (!value.is_string()) fail("{}: expected a string, found {}", field, value.type_name());
  return text_of(value);
}

StructuredOutput from_choices(const Json& choices, const std::string& field) {
  if (!choices.is_array() || choices.empty() || choices.size() > kMaxEnumValues) {
    fail("{}: expected a list of 1 to {} strings", field, kMaxEnumValues);
  }
  std::string grammar;
  for (const Json& choice : choices) {
    grammar += grammar.empty() ? "root ::= \"" : " | \"";
    grammar += json_escaped(read_text(choice, field)) + '"';
  }
  return {Kind::kGrammar, grammar, field};
}

std::optional<StructuredOutput> read_response_format(const Json& format) {
  const Json* type = member(format, "type");
  const std::string name = type ? read_text(*type, "response_format.type") : "";
  if (name == "text") return std::nullopt;
  if (name == "json_object") return {{Kind::kJsonSchema, kAnyObject, "response_format"}};
  if (name == "structural_tag") return from_json(Kind::kStructuralTag, format, "response_format");
  if (name != "json_schema") {
    fail("response_format.type: expected text, json_object, json_schema or structural_tag");
  }
  const std::string field = "response_format.json_schema.schema";
  const Json* holder = member(format, "json_schema");
  const Json* schema = holder ? member(*holder, "schema") : nullptr;
  if (!schema) fail("{}: missing; it must hold a JSON schema", field);
  return from_json(Kind::kJsonSchema, *schema, field);
}

void read_structured_outputs(const Json& options, std::vector<StructuredOutput>& found) {
  if (!options.is_object()) {
    fail("structured_outputs: expected an object, found {}", options.type_name());
  }
  for (const auto& [key, value] : options.items()) {
    const std::string field = "structured_outputs." + key;
    if (value.is_null()) continue;
    if (key == "json") found.push_back(from_json(Kind::kJsonSchema, value, field));
    if (key == "structural_tag") found.push_back(from_json(Kind::kStructuralTag, value, field));
    if (key == "regex") found.push_back({Kind::kRegex, read_text(value, field), field});
    if (key == "grammar") found.push_back({Kind::kGrammar, read_text(value, field), field});
    if (key == "choice") found.push_back(from_choices(value, field));
    if (key != "json_object") continue;
    if (!value.is_boolean()) fail("{}: expected true or false, found {}", field, value.type_name());
    if (value == true) found.push_back({Kind::kJsonSchema, kAnyObject, field});
  }
}

}  // namespace

std::optional<StructuredOutput> read_structured_output(const Json& request) {
  std::vector<StructuredOutput> found;
  if (const Json* format = member(request, "response_format")) {
    if (auto output = read_response_format(*format)) found.push_back(std::move(*output));
  }
  if (const Json* options = member(request, "structured_outputs")) {
    read_structured_outputs(*options, found);
  }
  if (found.size() > 1) fail("{}: cannot be combined with {}", found[1].field, found[0].field);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace outrider
