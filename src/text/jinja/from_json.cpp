#include <limits>

#include "base/json.h"
#include "text/jinja/value.h"
#include "text/utf8.h"

namespace outrider::jinja {
namespace {

Value valid_text(const std::string& text) {
  return utf8::is_valid(text) ? text : utf8::repaired(text);
}

}  // namespace

Value Value::from_json(const Json& json) {
  if (json.is_string()) return valid_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  const bool too_large = json.is_number_unsigned() &&
                         json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
  if (json.is_number_float() || too_large) return json.get<double>();
  if (json.is_number()) return json.get<std::int64_t>();
  if (json.is_array()) {
    List items;
    for (const Json& item : json) items.push_back(from_json(item));
    return items;
  }
  if (json.is_object()) {
    Dict entries;
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
      entries.emplace_back(valid_text(key), from_json(item));
    }
    return entries;
  }
  return nullptr;
}

}  // namespace outrider::jinja
