#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/token.h"
#include "grammar/match/machine.h"

namespace outrider::grammar {

// One whole token: any of `tokens`, or any other. It reads no bytes; the matcher moves it.
class TokenRule : public Rule {
 public:
  TokenRule(std::vector<Token> tokens, bool is_any_other)
      : tokens_(std::move(tokens)), is_any_other_(is_any_other) {
    std::ranges::sort(tokens_);
  }

  bool takes(Token token) const {
    return std::ranges::binary_search(tokens_, token) != is_any_other_;
  }

  static void move_past(Frame& frame) { frame.at[0] = true; }

  void expand(const Frame& frame, Closure& closure) const override {
    frame.at[0] ? closure.finish() : closure.wait();
  }

 private:
  std::vector<Token> tokens_;
  bool is_any_other_;
};

}  // namespace outrider::grammar
