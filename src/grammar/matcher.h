#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/token.h"
#include "grammar/utf8_masks.h"

// All that touches xgrammar. A function with a `field` throws an Error that names it.

namespace xgrammar {
class CompiledGrammar;
class GrammarMatcher;
}  // namespace xgrammar

namespace outrider {

class Tokenizer;

// JSON is laid out on one line, with ", " and ": ", so a model cannot wander off into blanks.
std::string ebnf_of_json_schema(const std::string& schema, std::string_view field);
void check_regex_syntax(const std::string& pattern, std::string_view field);

struct CompiledGrammar {
  std::shared_ptr<const xgrammar::CompiledGrammar> masks;
  std::shared_ptr<const Utf8Masks> well_formed;
  std::size_t bytes = 0;
};

// A model's vocabulary, indexed for computing masks. Any thread may use it.
class GrammarVocabulary {
 public:
  GrammarVocabulary(const Tokenizer& tokenizer, int vocab_size);
  ~GrammarVocabulary();

  CompiledGrammar compile(const std::string& structural_tag, std::string_view field) const;

 private:
  struct Index;
  std::unique_ptr<Index> index_;
  std::shared_ptr<const Utf8Masks> well_formed_;
};

// One sequence's position in a grammar. It knows nothing of stop tokens.
class Matcher {
 public:
  explicit Matcher(const CompiledGrammar& grammar);
  ~Matcher();

  // A refused token changes nothing.
  bool accept(Token token);
  void roll_back(int tokens);

  bool is_complete() const;
  // `mask` has a bit for each token of the model's vocabulary.
  void fill(std::span<std::uint32_t> mask);
  // The spelled text that must come next, cut to `max_bytes`.
  std::string forced_text(std::size_t max_bytes);

 private:
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;
};

}  // namespace outrider
