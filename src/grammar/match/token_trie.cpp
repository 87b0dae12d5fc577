#include "grammar/match/token_trie.h"

#include <algorithm>
#include <utility>

namespace outrider::grammar {

TokenTrie::TokenTrie(std::vector<std::string> spellings) : spellings_(std::move(spellings)) {
  for (Token token = 0; token < std::ssize(spellings_); ++token) {
    if (!spellings_[token].empty()) sorted_.push_back(token);
  }
  std::ranges::sort(sorted_, {}, [&](Token token) { return spelling(token); });

  std::vector<std::uint32_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view last;
  for (std::uint32_t place = 0; place < sorted_.size(); ++place) {
    const std::string_view bytes = spelling(sorted_[place]);
    climb_to(std::ranges::mismatch(bytes, last).in1 - bytes.begin());
    for (auto depth = static_cast<std::uint32_t>(path.size()); depth < bytes.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({0, place, depth, static_cast<std::uint8_t>(bytes[depth])});
    }
    longest_ = std::max<std::uint32_t>(longest_, bytes.size());
    last = bytes;
  }
  climb_to(0);
  nodes_.push_back({.first_token = static_cast<std::uint32_t>(sorted_.size())});
}

}  // namespace outrider::grammar
