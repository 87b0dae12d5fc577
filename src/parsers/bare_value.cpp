#include "parsers/bare_value.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "parsers/blanks.h"
#include "parsers/json_text.h"

namespace outrider {
namespace {

constexpr int kMaxSchemaVisits = 512;  // references may form a cycle

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  return lower;
}

std::string as_string(std::string_view value) { return '"' + json_escaped(value) + '"'; }

// Keeps every digit, however many there are.
std::optional<std::string> as_integer(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || text.find_first_not_of("0123456789") != text.npos) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size() - 1));
  return std::string(negative && text != "0" ? "-" : "").append(text);
}

std::optional<std::string> as_number(std::string_view text) {
  if (auto integer = as_integer(text)) return integer;
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end || !std::isfinite(number)) return std::nullopt;
  return number == 0 ? "0" : fmt::format("{}", number);
}

ValueTypes::Type type_of(const Json& value) {
  if (value.is_null()) return ValueTypes::kNull;
  if (value.is_number_integer()) return ValueTypes::kInteger;
  if (value.is_number()) return ValueTypes::kNumber;
  if (value.is_boolean()) return ValueTypes::kBoolean;
  return value.is_string() ? ValueTypes::kString : ValueTypes::kStructure;
}

// Undoes the %XX escapes of a URI's fragment.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size()) {
      std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16);
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace

const Json* resolve_reference(const Json& root, std::string_view pointer) {
  if (!pointer.starts_with('#')) return nullptr;
  try {
    return &root.at(Json::json_pointer(percent_decoded(pointer.substr(1))));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

ValueTypes::ValueTypes(const Json& root, const Json& schema) {
  int visits_left = kMaxSchemaVisits;
  collect(root, schema, visits_left);
}

ValueTypes ValueTypes::of_argument(const Json* parameters, std::string_view key) {
  const Json* object = parameters;
  if (const Json* pointer = object ? member(*object, "$ref") : nullptr;
      pointer && pointer->is_string()) {
    object = resolve_reference(*parameters, text_of(*pointer));
  }
  const Json* properties = object ? member(*object, "properties") : nullptr;
  const Json* schema = properties ? member(*properties, key) : nullptr;
  return schema ? ValueTypes(*parameters, *schema) : ValueTypes();
}

void ValueTypes::collect(const Json& root, const Json& schema, int& visits_left) {
  if (--visits_left < 0) return;
  if (const Json* type = member(schema, "type")) {
    for (const Json& name : *type) add_named(name);  // a lone value iterates over itself
  }
  if (const Json* values = member(schema, "enum")) {
    for (const Json& value : *values) types_.set(type_of(value));
  }
  if (schema.contains("const")) types_.set(type_of(schema.at("const")));
  if (types_.none() && (schema.contains("properties") || schema.contains("items"))) {
    types_.set(kStructure);
  }
  for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
    if (const Json* branches = member(schema, keyword)) {
      for (const Json& branch : *branches) collect(root, branch, visits_left);
    }
  }
  if (const Json* pointer = member(schema, "$ref"); pointer && pointer->is_string()) {
    if (const Json* target = resolve_reference(root, text_of(*pointer))) {
      collect(root, *target, visits_left);
    }
  }
}

void ValueTypes::add_named(const Json& name) {
  if (!name.is_string()) return;
  // Prefixes, so that int32, float64 and List[str] count too.
  static constexpr std::pair<std::string_view, Type> kPrefixes[] = {
      {"null", kNull},          {"none", kNull},     {"int", kInteger},      {"uint", kInteger},
      {"long", kInteger},       {"short", kInteger}, {"unsigned", kInteger}, {"num", kNumber},
      {"float", kNumber},       {"double", kNumber}, {"bool", kBoolean},     {"obj", kStructure},
      {"dict", kStructure},     {"arr", kStructure}, {"list", kStructure},   {"tuple", kStructure},
      {"sequence", kStructure}, {"str", kString},    {"text", kString},      {"char", kString},
      {"varchar", kString},     {"enum", kString}};
  const std::string lower = lower_case(text_of(name));
  for (const auto& [prefix, type] : kPrefixes) {
    if (lower.starts_with(prefix)) types_.set(type);
  }
}

std::string ValueTypes::typed(std::string_view value) const {
  const std::string word = lower_case(without_outer_blanks(value));
  if (has(kNull) && word == "null") return word;
  if (const auto integer = as_integer(word); has(kInteger) && integer) return *integer;
  if (const auto number = as_number(word); has(kNumber) && number) return *number;
  if (has(kBoolean) && (word == "true" || word == "1")) return "true";
  if (has(kBoolean) && (word == "false" || word == "0")) return "false";
  if (has(kStructure)) {
    const std::optional<Json> parsed = try_parse_json(value);
    if (parsed && parsed->is_structured()) return spaced_json(*parsed);
  }
  return has(kString) || none() ? as_string(value) : json_or_string(value);
}

std::string json_or_string(std::string_view value) {
  const std::optional<Json> parsed = try_parse_json(value);
  if (!parsed) return as_string(value);
  return as_integer(without_outer_blanks(value)).value_or(spaced_json(*parsed));
}

}  // namespace outrider
