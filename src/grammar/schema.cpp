#include "grammar/schema.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "grammar/limits.h"
#include "parsers/bare_value.h"
#include "parsers/json_text.h"
#include "text/utf8.h"

namespace outrider {
namespace {

bool is_among(std::string_view key, std::initializer_list<std::string_view> keywords) {
  return std::ranges::find(keywords, key) != keywords.end();
}

bool has_any(const Json& schema, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](auto keyword) { return member(schema, keyword); });
}

// The first thing in `schema` itself that xgrammar would pass over in silence.
std::optional<std::string> unenforceable_part(const Json& schema) {
  for (const char* keyword :
       {"not", "if", "contains", "dependencies", "dependentRequired", "dependentSchemas"}) {
    if (member(schema, keyword)) return keyword;
  }
  if (const Json* unique = member(schema, "uniqueItems"); unique && *unique == true) {
    return "uniqueItems";
  }
  if (const Json* all = member(schema, "allOf"); all && all->size() > 1) {
    return "allOf with several branches";
  }
  if (member(schema, "multipleOf")) return "multipleOf";
  if (has_any(schema, {"pattern", "format"}) && has_any(schema, {"minLength", "maxLength"})) {
    return "a length limit beside pattern or format";
  }
  if (has_any(schema, {"anyOf", "oneOf", "allOf", "$ref"}) &&
      has_any(schema, {"properties", "required", "items"})) {
    return "properties, required or items beside anyOf, oneOf, allOf or $ref";
  }
  return std::nullopt;
}

bool may_be(const Json& schema, const char* type) {
  const Json* types = member(schema, "type");  // a lone name iterates over itself
  return types && std::find(types->begin(), types->end(), type) != types->end();
}

// xgrammar would take an array or object of which only the size is given to be empty.
void allow_any_contents(Json& schema) {
  if (may_be(schema, "array") && has_any(schema, {"minItems", "maxItems"}) &&
      !has_any(schema, {"items", "prefixItems", "unevaluatedItems"})) {
    schema["items"] = true;
  }
  if (may_be(schema, "object") && has_any(schema, {"minProperties", "maxProperties"}) &&
      !has_any(schema, {"properties", "patternProperties", "propertyNames", "additionalProperties",
                        "unevaluatedProperties"})) {
    schema["additionalProperties"] = true;
  }
}

class SchemaCopier {
 public:
  SchemaCopier(const Json& root, Unenforceable policy, std::string_view field)
      : root_(root), policy_(policy), field_(field) {}

  Json copy_with_definitions(const Json& schema) {
    Json result = copy(schema, 0);
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      result["$defs"][std::to_string(i)] = copy(*targets_[i], 0);
    }
    return result;
  }

 private:
  Json copy(const Json& schema, int depth) {
    if (depth > kMaxNesting) fail("{}: nested more than {} deep", field_, kMaxNesting);
    if (++subschemas_ > kMaxSubschemas) fail("{}: more than {} subschemas", field_, kMaxSubschemas);
    if (schema.is_boolean()) return schema;
    if (!schema.is_object()) fail("{}: expected a schema, found {}", field_, schema.type_name());
    if (const auto part = unenforceable_part(schema); part && policy_ == Unenforceable::kRefuse) {
      fail("{}: {} cannot be enforced. Remove it, and check the answer instead", field_, *part);
    }
    Json result = Json::object();
    for (const auto& [key, value] : schema.items()) {
      if (value.is_null() && key != "const") continue;
      if (std::optional<Json> kept = copy_keyword(key, value, depth + 1)) {
        result[key] = std::move(*kept);
      }
    }
    add_undeclared_properties(result);
    allow_any_contents(result);
    check_sizes(result);
    return result;
  }

  std::optional<Json> copy_keyword(const std::string& key, const Json& value, int depth) {
    if (key == "$ref") return std::make_optional<Json>(reference_to(value, depth));
    if (is_among(key, {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems",
                       "propertyNames"})) {
      return std::make_optional(copy(value, depth));
    }
    if (is_among(key, {"anyOf", "oneOf", "allOf", "prefixItems"})) {
      expect(key, value, Json::array());
      Json branches = Json::array();
      for (const Json& branch : value) branches.push_back(copy(branch, depth));
      return std::make_optional(branches);
    }
    if (is_among(key, {"properties", "patternProperties"})) {
      expect(key, value, Json::object());
      Json properties = Json::object();
      for (const auto& [name, property] : value.items()) {
        if (key == "patternProperties") check_pattern(name, field_);
        properties[name] = copy(property, depth);
      }
      return std::make_optional(properties);
    }
    if (key == "enum" || key == "required") expect(key, value, Json::array());
    if (key == "pattern") check_pattern(text_of(expect(key, value, "")), field_);
    const bool constrains =
        is_among(key, {"type", "enum", "const", "required", "pattern", "format", "minimum",
                       "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength",
                       "minItems", "maxItems", "minProperties", "maxProperties"});
    return constrains ? std::make_optional(value) : std::nullopt;
  }

  // xgrammar's time grows with the square of these, and its stack with the length of a name.
  void check_sizes(const Json& schema) const {
    if (const Json* values = member(schema, "enum"); values && values->size() > kMaxEnumValues) {
      fail("{}: an enum has more than {} values", field_, kMaxEnumValues);
    }
    const Json* properties = member(schema, "properties");
    if (!properties) return;
    const int limit = has_any(schema, {"minProperties", "maxProperties"}) ? kMaxCountedProperties
                                                                          : kMaxProperties;
    if (properties->size() > limit)
      fail("{}: an object has more than {} properties", field_, limit);
    for (const auto& property : properties->items()) {
      if (property.key().size() > kMaxNameBytes) {
        fail("{}: a property's name is longer than {} bytes", field_, kMaxNameBytes);
      }
    }
  }

  // A name that is only required may have any value.
  void add_undeclared_properties(Json& schema) {
    const Json* required = member(schema, "required");
    if (!required || member(schema, "patternProperties")) return;
    const Json* others = member(schema, "additionalProperties");
    const Json fallback = others && others->is_object() ? *others : Json::object();
    for (const Json& name : Json(*required)) {
      Json& properties = schema["properties"];
      if (properties.contains(text_of(expect("required", name, "")))) continue;
      subschemas_ += 1 + static_cast<int>(dump_json(fallback).size() / 16);
      if (subschemas_ > kMaxSubschemas) fail("{}: more than {} subschemas", field_, kMaxSubschemas);
      properties[text_of(name)] = fallback;
    }
  }

  std::string reference_to(const Json& pointer, int depth) {
    const Json* target = resolve_reference(root_, text_of(expect("$ref", pointer, "")));
    if (!target) {
      fail("{}: $ref '{}' names nothing in this schema", field_, utf8::excerpt(text_of(pointer)));
    }
    const std::size_t index = std::ranges::find(targets_, target) - targets_.begin();
    if (index == targets_.size()) {
      targets_.push_back(target);
      depths_.push_back(0);
    }
    // xgrammar recurses through references, so this sum bounds its stack.
    reference_nesting_ += std::max(0, depth - depths_[index]);
    depths_[index] = std::max(depths_[index], depth);
    if (targets_.size() > kMaxReferences || reference_nesting_ > kMaxReferenceNesting) {
      fail("{}: too many references; the limit is {} targets, at depths that sum to {}", field_,
           kMaxReferences, kMaxReferenceNesting);
    }
    return fmt::format("#/$defs/{}", index);
  }

  const Json& expect(std::string_view key, const Json& value, const Json& example) const {
    if (value.type() != example.type()) {
      fail("{}: {}: expected {}, found {}", field_, key, example.type_name(), value.type_name());
    }
    return value;
  }

  const Json& root_;
  Unenforceable policy_;
  std::string_view field_;
  std::vector<const Json*> targets_;
  std::vector<int> depths_;  // the deepest place that refers to each target
  int reference_nesting_ = 0;
  int subschemas_ = 0;
};

}  // namespace

Json self_contained_schema(const Json& root, const Json& schema, Unenforceable policy,
                           std::string_view field) {
  Json copy = SchemaCopier(root, policy, field).copy_with_definitions(schema);
  if (dump_json(copy).size() > kMaxSourceBytes) {
    fail("{}: larger than {} bytes without its annotations", field, kMaxSourceBytes);
  }
  return copy;
}

void check_pattern(std::string_view pattern, std::string_view field) {
  if (pattern.size() > kMaxPatternBytes) {
    fail("{}: a pattern is longer than {} bytes", field, kMaxPatternBytes);
  }
  int depth = 0;
  int quantifiers = 0;
  bool in_class = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\') {
      ++i;
    } else if (in_class || pattern[i] == '[') {
      in_class = pattern[i] != ']';
    } else if (is_among(pattern.substr(i, 1), {"?", "*", "+", "{"})) {
      if (++quantifiers > kMaxQuantifiers) {
        fail("{}: a pattern has more than {} quantifiers", field, kMaxQuantifiers);
      }
    } else if (pattern[i] == ')') {
      --depth;
    } else if (pattern[i] == '(') {
      if (++depth > kMaxNesting) fail("{}: a pattern nests more than {} deep", field, kMaxNesting);
      if (is_among(pattern.substr(i, 3), {"(?=", "(?!"}) ||
          is_among(pattern.substr(i, 4), {"(?<=", "(?<!"})) {
        fail("{}: lookahead and lookbehind in a pattern cannot be enforced", field);
      }
    }
  }
}

}  // namespace outrider
