#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

// A grammar is put together as one of xgrammar's structural tags. Text in it is spelled text.

namespace outrider::rules {

inline Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }

inline Json ebnf(std::string_view source) { return {{"type", "grammar"}, {"grammar", source}}; }

inline Json pattern(std::string_view regex) { return {{"type", "regex"}, {"pattern", regex}}; }

inline Json text_without(const std::vector<std::string>& excluded) {
  return {{"type", "any_text"}, {"excludes", excluded}};
}

inline Json sequence(std::vector<Json> parts) {
  return {{"type", "sequence"}, {"elements", std::move(parts)}};
}

inline Json one_of(std::vector<Json> choices) {
  return {{"type", "or"}, {"elements", std::move(choices)}};
}

inline Json maybe(Json rule) { return {{"type", "optional"}, {"content", std::move(rule)}}; }

inline Json any_number_of(Json rule) { return {{"type", "star"}, {"content", std::move(rule)}}; }

}  // namespace outrider::rules
