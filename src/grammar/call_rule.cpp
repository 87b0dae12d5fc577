#include "grammar/call_rule.h"

#include <algorithm>

#include "base/error.h"
#include "grammar/limits.h"
#include "grammar/rules.h"
#include "grammar/spelling.h"
#include "parsers/bare_value.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

using namespace rules;
using enum Mark;

class CallRule {
 public:
  CallRule(const Tool& tool, ToolFormat format, const Markers& markers, ValueRules& values,
           std::string_view field)
      : name_(tool.name),
        format_(format),
        markers_(markers),
        values_(values),
        field_(field),
        schema_(tool.parameters && !tool.parameters->empty()
                    ? *tool.parameters
                    : Json{{"properties", Json::object()}}) {
    schema_["type"] = "object";
    schema_ = self_contained_schema(
        schema_, schema_, tool.strict ? Unenforceable::kRefuse : Unenforceable::kIgnore, field);
  }

  Json build() {
    const std::string open = spelled(kBlockOpen);
    const std::string close = spelled(kBlockClose);
    const std::string json_name = R"({"name": ")" + json_escaped(name_) + "\", ";
    switch (format_) {
      case ToolFormat::kHermes:
        return framed(open + '\n' + json_name + "\"arguments\": ", json(schema_), "}\n" + close);
      case ToolFormat::kMistral:
        return sequence({literal(open + name_ + spelled(kValueOpen)), json(schema_)});
      case ToolFormat::kGlm:
        return framed(open + name_, bare_arguments(), close);
      case ToolFormat::kQwenXml:
      case ToolFormat::kMuse:
        return framed(open + '\n' + spelled(kCallOpen) + name_start() + name_ + name_end() + '\n',
                      bare_arguments(), spelled(kCallClose) + '\n' + close);
      default:
        return framed(json_name + "\"parameters\": ", json(schema_), "}");
    }
  }

 private:
  static Json framed(std::string_view before, Json inside, std::string_view after) {
    return sequence({literal(before), std::move(inside), literal(after)});
  }

  std::string spelled(Mark mark) const {
    const Marker* marker = markers_.find(mark);
    return marker ? spelling(*marker) : "";
  }

  // Around a name inside an XML tag.
  const char* name_start() const { return format_ == ToolFormat::kMuse ? " name=\"" : ""; }
  const char* name_end() const { return format_ == ToolFormat::kMuse ? "\">" : ">"; }

  Json json(const Json& schema) {
    return values_.json(schema_, schema, Unenforceable::kIgnore, field_);
  }

  const Json& followed(const Json& schema) const {
    const Json* pointer = member(schema, "$ref");
    return pointer ? *resolve_reference(schema_, text_of(*pointer)) : schema;
  }

  Json bare_arguments() {
    const Json& object = followed(schema_);
    const Json* properties = member(object, "properties");
    const Json* required = member(object, "required");
    const Json* others = member(object, "additionalProperties");
    if (!properties && !(others && *others == false)) {
      return any_number_of(argument(pattern("[A-Za-z_][A-Za-z0-9_]*"), free_text()));
    }
    if (!properties || properties->empty()) return literal("");
    std::vector<Json> arguments;
    for (const auto& [key, schema] : properties->items()) {
      Json rule = argument(literal(key), bare_value(schema, 0));
      const bool is_required =
          required && std::find(required->begin(), required->end(), key) != required->end();
      arguments.push_back(is_required ? std::move(rule) : maybe(std::move(rule)));
    }
    return sequence(std::move(arguments));
  }

  Json argument(Json key, Json value) const {
    if (format_ == ToolFormat::kGlm) {
      return sequence(
          {framed(spelled(kKeyOpen), std::move(key), spelled(kKeyClose) + spelled(kValueOpen)),
           std::move(value), literal(spelled(kValueClose))});
    }
    const std::string padding = format_ == ToolFormat::kQwenXml ? "\n" : "";
    return sequence({framed(spelled(kKeyOpen) + name_start(), std::move(key), name_end() + padding),
                     std::move(value), literal(padding + spelled(kValueClose) + '\n')});
  }

  // A string has no quotes; anything else is JSON.
  Json bare_value(const Json& schema, int depth) {
    if (depth > kMaxNesting || ++values_built_ > kMaxSubschemas) {
      fail("{}: an argument's alternatives refer to themselves, or are too many", field_);
    }
    const ValueTypes types(schema_, schema);
    if (!types.has(ValueTypes::kString) && !types.none()) return json(schema);
    if (member(schema, "$ref")) return bare_value(followed(schema), depth + 1);
    if (schema.contains("const")) return bare_literal(schema.at("const"));

    std::vector<Json> choices;
    if (const Json* values = member(schema, "enum")) {
      for (const Json& value : *values) choices.push_back(bare_literal(value));
    }
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      const Json* branches = member(schema, keyword);
      if (!branches || !choices.empty()) continue;
      for (const Json& branch : *branches) choices.push_back(bare_value(branch, depth + 1));
    }
    if (const Json* names = member(schema, "type"); names && names->is_array() && choices.empty()) {
      for (const Json& name : *names) {
        Json narrowed = schema;
        narrowed["type"] = name;
        choices.push_back(bare_value(narrowed, depth + 1));
      }
    }
    return choices.empty() ? bare_string(schema) : one_of(std::move(choices));
  }

  static Json bare_literal(const Json& value) {
    return literal(value.is_string() ? text_of(value) : spaced_json(value));
  }

  Json bare_string(const Json& schema) {
    if (const Json* regex = member(schema, "pattern"))
      return values_.regex(text_of(*regex), field_);
    const auto bound = [&](std::string_view keyword) {
      const Json* value = member(schema, keyword);
      if (value && !value->is_number_unsigned()) fail("{}: {}: expected a count", field_, keyword);
      return value ? dump_json(*value) : "";
    };
    const std::string least = member(schema, "minLength") ? bound("minLength") : "0";
    const std::string most = bound("maxLength");
    if (most.empty() && least == "0") return free_text();
    const auto counted = [&](std::string_view excluded, const std::string& up_to) {
      return ebnf(fmt::format(R"(root ::= [^\u0000{}]{{{},{}}})", excluded, least, up_to));
    };
    if (most.empty()) return sequence({counted("", least), free_text()});
    // A count cannot also watch for a closing tag that is only text.
    return counted(markers_.find(kValueClose)->token ? "" : "<", most);
  }

  Json free_text() const {
    std::vector<std::string> closers{std::string(kMarkerByte)};
    for (const Mark mark : {kKeyOpen, kValueClose, kCallClose, kBlockClose}) {
      const Marker* marker = markers_.find(mark);
      if (marker && !marker->token) closers.emplace_back(marker->text);
    }
    return text_without(closers);
  }

  std::string name_;
  ToolFormat format_;
  const Markers& markers_;
  ValueRules& values_;
  std::string_view field_;
  Json schema_;
  int values_built_ = 0;
};

}  // namespace

Json call_rule(const Tool& tool, ToolFormat format, const Markers& markers, ValueRules& values,
               std::string_view field) {
  return CallRule(tool, format, markers, values, field).build();
}

}  // namespace outrider
