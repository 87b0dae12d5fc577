#include "base/json.h"

#include "base/error.h"
#include "base/json_outline.h"

namespace outrider {
namespace {

// Enforces the limits before any tree is built, and respells Python's non-finite numbers.
std::string strict_text(std::string_view text, std::string_view origin, KeyOrder order) {
  std::string strict;
  std::size_t copied = 0;
  for (const std::size_t at : outline_json(text, origin, order).non_finite) {
    const bool is_nan = text[at] == 'N';
    strict.append(text.substr(copied, at - copied))
        .append(is_nan ? "null" : "1.7976931348623157e308");
    copied = at + (is_nan ? kNanWord : kInfinityWord).size();
  }
  return strict.append(text.substr(copied));
}

template <class Tree>
Tree parse(std::string_view text, std::string_view origin, KeyOrder order) {
  try {
    return Tree::parse(strict_text(text, origin, order));
  } catch (const nlohmann::json::exception& error) {
    // The library's text is "[json.exception.KIND] parse error at line L, column C: ...".
    constexpr std::size_t kMaxQuoted = 240;
    std::string_view message = error.what();
    message = message.substr(message.find("] ") + 2, kMaxQuoted);
    if (message.find("ill-formed UTF-8") != std::string_view::npos) {
      fail("{}: invalid JSON: {}: not valid UTF-8, so perhaps Latin-1; save it as UTF-8", origin,
           message.substr(0, message.find(':')));
    }
    fail("{}: invalid JSON: {}", origin, message);
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  return parse<Json>(text, origin, KeyOrder::kKept);
}

SortedJson parse_sorted_json(std::string_view text, std::string_view origin) {
  return parse<SortedJson>(text, origin, KeyOrder::kSorted);
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace outrider
