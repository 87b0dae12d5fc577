#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "grammar/constraint_compiler.h"
#include "grammar/schema.h"

namespace outrider {

// Turns what one request supplied into rules, and refuses it once their total passes the limit.
class ValueRules {
 public:
  explicit ValueRules(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  Json answer(const StructuredOutput& output);
  // A JSON value that fits `schema`, a part of `root`.
  Json json(const Json& root, const Json& schema, Unenforceable policy, std::string_view field);
  Json regex(const std::string& pattern, std::string_view field);

 private:
  void count(std::string_view rule, std::string_view field);
  void adopt_tag(Json& rule, std::string_view field);
  void adopt_schema(Json& rule, std::string_view field);

  const Tokenizer& tokenizer_;
  std::size_t ebnf_bytes_ = 0;
};

}  // namespace outrider
