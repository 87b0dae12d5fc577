#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "grammar/builder.h"

namespace xgrammar {
class TokenizerInfo;
}

namespace outrider {
class Tokenizer;
}

namespace outrider::grammar {

enum class Syntax : std::uint8_t { kEbnf, kLark, kStructuralTag };

// All that touches xgrammar, which parses the notations that vLLM takes. What it makes of them is
// turned into our rules. Any thread may use it.
class XgrammarReader {
 public:
  XgrammarReader(const Tokenizer& tokenizer, int vocab_size);
  ~XgrammarReader();

  // A text that stands for `parts[index]` wherever a source has it as a literal.
  static std::string placeholder(std::size_t index);

  // Null if no text fits. Throws an Error if the source is malformed.
  const Rule* read(Syntax syntax, const std::string& source, std::span<const Rule* const> parts,
                   Builder& builder) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  const xgrammar::TokenizerInfo& tokens() const;

  const Tokenizer& tokenizer_;
  int vocab_size_;
  mutable std::once_flag indexed_;
  mutable std::unique_ptr<xgrammar::TokenizerInfo> tokens_;
};

}  // namespace outrider::grammar
