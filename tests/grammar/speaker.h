#pragma once

#include <gmock/gmock.h>

#include <random>

#include "base/json.h"
#include "grammar/constraint_compiler.h"
#include "parsers/output_parser.h"
#include "parsers/parsed_output.h"
#include "request/answer_format.h"
#include "request/openai_chat.h"
#include "support/files.h"
#include "text/detokenizer.h"
#include "text/fixtures.h"

namespace outrider::testing {

struct Family {
  const char* tokenizer;
  const char* reasoning;
  const char* tools;
  const char* prompt;
};

using Mask = std::vector<std::uint32_t>;

inline bool allows(std::span<const std::uint32_t> mask, Token token) {
  return mask.empty() || (mask[token / 32] >> (token % 32) & 1) != 0;
}

// A family's tiny tokenizer, with padding rows of which the last ends the output.
class Speaker {
 public:
  explicit Speaker(const Family& family)
      : tokenizer(
            load_tokenizer(files_in(conformance_path("text/tokenizers/") + family.tokenizer))),
        eos(tokenizer->vocabulary_size() + 4),
        format_{reasoning_format_named(family.reasoning), tool_format_named(family.tools)},
        prompt_(tokenizer->encode(family.prompt)),
        compiler_(tokenizer, eos + 1, {.patience_seconds = 3600}) {}

  ConstraintRequest read(const Json& body) const {
    ConstraintRequest request{read_answer_format(Field(body)),
                              read_openai_tools(Field(body)).use()};
    if (body.contains("budget")) request.thinking_budget = body["budget"].get<int>();
    request.stop_tokens = {eos};
    return request;
  }

  ConstraintFactory compile(const ConstraintRequest& request) const {
    return compiler_.compile(request, format_, prompt_);
  }

  // Parts that are one token become it, as control tokens would not by being encoded.
  std::vector<Token> tokens(std::initializer_list<std::string_view> parts) const {
    std::vector<Token> all;
    for (const std::string_view part : parts) {
      const std::optional<Token> whole = tokenizer->find(part);
      for (Token token : whole ? std::vector{*whole} : tokenizer->encode(part))
        all.push_back(token);
    }
    return all;
  }

  // Whether the output may be `parts` and then end.
  bool accepts(const Json& body, std::initializer_list<std::string_view> parts) const {
    const std::unique_ptr<Constraint> constraint = compile(read(body))();
    for (const Token token : tokens(parts)) {
      if (!allows(constraint->allowed({}), token) || constraint->advance(token)) return false;
    }
    return allows(constraint->allowed({}), eos);
  }

  // An allowed token, with a taste for those that close things, so that walks end.
  Token draw(std::span<const std::uint32_t> mask, std::mt19937& random) const {
    std::vector<Token> any;
    std::vector<Token> closing;
    for (Token token = 0; token <= eos; ++token) {
      if (!allows(mask, token)) continue;
      any.push_back(token);
      const std::string_view bytes = tokenizer->bytes(token);
      if (token == eos || tokenizer->is_added(token) || bytes == "\"" || bytes == "}" ||
          bytes == "]" || bytes == ",") {
        closing.push_back(token);
      }
    }
    if (any.empty()) throw std::logic_error("the mask allows no token");
    const std::vector<Token>& pool = !closing.empty() && random() % 3 == 0 ? closing : any;
    return pool[random() % pool.size()];
  }

  // A whole output under the masks. Free text ends only when its closer is spelled out, so now and
  // then the walk tries those.
  std::vector<Token> walk(Constraint& constraint, std::mt19937& random) const {
    std::vector<Token> output;
    std::vector<Token> plan;
    while (output.size() < 5000) {
      if (plan.empty() && random() % 4 == 0) plan = closer_that_fits(constraint, random);
      const Token token = plan.empty() ? draw(constraint.allowed({}), random) : plan.front();
      if (!plan.empty()) plan.erase(plan.begin());
      if (token == eos) return output;
      output.push_back(token);
      EXPECT_FALSE(constraint.advance(token));
    }
    throw std::logic_error("the walk does not end: " + tokenizer->decode(output));
  }

  ParsedOutput parse(const ConstraintRequest& request, const std::vector<Token>& output) const {
    OutputParser parser(*tokenizer, format_, request.tools, prompt_);
    Detokenizer detokenizer(*tokenizer, /*skip_special_tokens=*/false);
    ParsedOutput parsed;
    for (const Token token : output) parsed.append(parser.feed(token, detokenizer.push(token)));
    parsed.append(parser.finish());
    return parsed;
  }

  const std::shared_ptr<const Tokenizer> tokenizer;
  const Token eos;

 private:
  std::vector<Token> closer_that_fits(Constraint& constraint, std::mt19937& random) const {
    constexpr const char* kClosers[] = {"\n</parameter>", "</atem:parameter>", "</arg_value>",
                                        "</think>"};
    const char* closer = kClosers[random() % 4];
    const bool is_ours = closer == kClosers[0]   ? format_.tools == ToolFormat::kQwenXml
                         : closer == kClosers[1] ? format_.tools == ToolFormat::kMuse
                         : closer == kClosers[2] ? format_.tools == ToolFormat::kGlm
                                                 : !tokenizer->find(closer) && is_think_tags();
    const std::vector<Token> plan = is_ours ? tokenizer->encode(closer) : std::vector<Token>();
    for (std::size_t i = 0; i < plan.size(); ++i) {
      if (!allows(constraint.allowed({plan.data(), i}), plan[i])) return {};
    }
    return plan;
  }

  bool is_think_tags() const { return format_.reasoning == ReasoningFormat::kDeepSeekR1; }

  OutputFormat format_;
  std::vector<Token> prompt_;
  ConstraintCompiler compiler_;
};

}  // namespace outrider::testing
