#include "base/json_outline.h"

#include "base/error.h"
#include "base/json.h"

namespace outrider {

JsonOutline outline_json(std::string_view text, std::string_view origin, KeyOrder order) {
  JsonOutline outline;
  std::vector<int> keys_by_depth;
  std::size_t key_pairs = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (c == ',') {
      ++outline.values;
    } else if (c == '{' || c == '[') {
      ++outline.values;
      keys_by_depth.push_back(0);
      if (keys_by_depth.size() > kMaxJsonDepth) {
        fail("{}: JSON is nested more than {} levels deep", origin, kMaxJsonDepth);
      }
    } else if ((c == '}' || c == ']') && !keys_by_depth.empty()) {
      keys_by_depth.pop_back();
    } else if (c == ':' && order == KeyOrder::kKept && !keys_by_depth.empty()) {
      key_pairs += keys_by_depth.back();
      if (++keys_by_depth.back() > kMaxOrderedJsonKeys) {
        fail("{}: a JSON object has more than {} keys", origin, kMaxOrderedJsonKeys);
      }
      if (key_pairs > kMaxJsonKeyPairs) fail("{}: too many JSON objects with many keys", origin);
    } else if (c == 'N' || c == 'I') {
      const std::string_view word = c == 'N' ? kNanWord : kInfinityWord;
      if (!text.substr(i).starts_with(word)) continue;
      outline.non_finite.push_back(i);
      i += word.size() - 1;
    }
    if (outline.values > kMaxJsonValues || outline.non_finite.size() > outline.values) {
      break;  // in the second case the text is invalid here, as the parser will say
    }
  }
  if (outline.values > kMaxJsonValues) {
    fail("{}: JSON has more than {} values", origin, kMaxJsonValues);
  }
  return outline;
}

}  // namespace outrider
