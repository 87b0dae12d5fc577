#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace outrider::jinja {

struct Lexeme {
  enum class Kind {
    kText,         // outside any tag, with white space already trimmed as the tags ask
    kOutputStart,  // {{
    kBlockStart,   // {%
    kTagEnd,       // }} or %}
    kName,
    kSymbol,
    kString,  // without its quotes and escapes
    kInteger,
    kFloat,
    kEnd,
  };

  Kind kind;
  int line;
  std::string text;
};

// Ends with kEnd. White space is treated as transformers has Jinja do: trim_blocks and
// lstrip_blocks, and one final newline dropped. Throws an Error that gives the line.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace outrider::jinja
