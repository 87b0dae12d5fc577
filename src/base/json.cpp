#include "base/json.h"

#include <limits>
#include <vector>

#include "base/error.h"

namespace outrider {
namespace {

// Enforces the limits before any tree is built, and respells Python's non-finite numbers.
std::string strict_text(std::string_view text, std::string_view origin, int max_keys) {
  std::string strict;
  std::size_t copied = 0;
  const auto respell = [&](std::size_t at, std::string_view word, std::string_view replacement) {
    if (!text.substr(at).starts_with(word)) return;
    strict.append(text.substr(copied, at - copied)).append(replacement);
    copied = at + word.size();
  };
  std::vector<int> keys_by_depth;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (c == '{' || c == '[') {
      keys_by_depth.push_back(0);
      if (keys_by_depth.size() > kMaxJsonDepth) {
        fail("{}: JSON is nested more than {} levels deep", origin, kMaxJsonDepth);
      }
    } else if ((c == '}' || c == ']') && !keys_by_depth.empty()) {
      keys_by_depth.pop_back();
    } else if (c == ':' && !keys_by_depth.empty() && ++keys_by_depth.back() > max_keys) {
      fail("{}: a JSON object has more than {} keys", origin, max_keys);
    } else if (c == 'N' && i >= copied) {
      respell(i, "NaN", "null");
    } else if (c == 'I') {
      respell(i, "Infinity", "1.7976931348623157e308");
    }
  }
  return strict.append(text.substr(copied));
}

template <class Tree>
Tree parse(std::string_view text, std::string_view origin, int max_keys) {
  try {
    return Tree::parse(strict_text(text, origin, max_keys));
  } catch (const nlohmann::json::exception& error) {
    // The library's text is "[json.exception.KIND] parse error at line L, column C: ...".
    constexpr std::size_t kMaxQuoted = 240;
    const std::string_view message = error.what();
    fail("{}: invalid JSON: {}", origin, message.substr(message.find("] ") + 2, kMaxQuoted));
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  return parse<Json>(text, origin, kMaxOrderedJsonKeys);
}

SortedJson parse_sorted_json(std::string_view text, std::string_view origin) {
  return parse<SortedJson>(text, origin, std::numeric_limits<int>::max());
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace outrider
