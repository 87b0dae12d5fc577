#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/token.h"

namespace outrider::bpe {

struct AddedToken {
  std::string content;  // not empty
  Token id = 0;
  bool strips_left = false;  // it swallows white space on that side
  bool strips_right = false;
};

// Finds markers in text: the leftmost, and of those the longest.
class AddedTokens {
 public:
  explicit AddedTokens(std::vector<AddedToken> tokens = {});

  // Whether the token may be taken where `spelling`, a view into the text, stands.
  using Filter = FunctionRef<bool(Token token, std::string_view spelling)>;

  bool empty() const { return sorted_.empty(); }

  // Appends the markers of `text` to `tokens`, and calls `encode` on each stretch between them.
  void cut(std::string_view text, Filter accepts, FunctionRef<void(std::string_view)> encode,
           std::vector<Token>& tokens) const;

 private:
  const AddedToken* longest_prefix_of(std::string_view text) const;

  std::vector<AddedToken> sorted_;
  std::bitset<256> first_bytes_;
};

}  // namespace outrider::bpe
