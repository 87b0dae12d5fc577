#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace outrider::grammar {

// The spellings of a vocabulary as a tree, laid out so that a walk reads it from front to back.
class TokenTrie {
 public:
  struct Node {
    std::uint32_t end;          // the first node that is not below it
    std::uint32_t first_token;  // in the order of spellings
    std::uint32_t depth : 24;   // bytes before its own
    std::uint32_t byte : 8;
  };

  // One for each token. No grammar allows a token with an empty one.
  explicit TokenTrie(std::vector<std::string> spellings);

  std::uint32_t size() const { return static_cast<std::uint32_t>(nodes_.size() - 1); }
  const Node& operator[](std::uint32_t node) const { return nodes_[node]; }
  std::uint32_t longest() const { return longest_; }

  std::span<const Token> tokens_at(std::uint32_t node) const { return tokens(node, node + 1); }
  std::span<const Token> tokens_from(std::uint32_t node) const {
    return tokens(node, nodes_[node].end);
  }
  std::span<const Token> all_tokens() const { return sorted_; }
  std::string_view bytes_before(std::uint32_t node) const {
    return spelling(sorted_[nodes_[node].first_token]).substr(0, nodes_[node].depth);
  }
  std::string_view spelling(Token token) const {
    return token >= 0 && token < std::ssize(spellings_) ? spellings_[token] : std::string_view();
  }

 private:
  std::span<const Token> tokens(std::uint32_t first, std::uint32_t end) const {
    return {sorted_.data() + nodes_[first].first_token, sorted_.data() + nodes_[end].first_token};
  }

  std::vector<std::string> spellings_;
  std::vector<Token> sorted_;
  std::vector<Node> nodes_;  // and one more, which marks the end
  std::uint32_t longest_ = 0;
};

}  // namespace outrider::grammar
