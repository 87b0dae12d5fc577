#pragma once

#include <memory>
#include <string_view>

#include "base/function_ref.h"

struct pcre2_real_code_8;

namespace outrider::bpe {

// A tokenizer's regular expression, which cuts text into the pieces that merges stay within.
class Pattern {
 public:
  enum class Gaps { kKeep, kDrop };  // what becomes of text between matches

  // Throws an Error if `source` does not compile.
  explicit Pattern(std::string_view source, Gaps gaps = Gaps::kKeep);

  // Visits the pieces of `text`, which is valid UTF-8, in order. None is empty.
  void split(std::string_view text, FunctionRef<void(std::string_view)> visit) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  Gaps gaps_;
};

}  // namespace outrider::bpe
