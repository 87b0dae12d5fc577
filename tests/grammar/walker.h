#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "grammar/limits.h"
#include "grammar/match/matcher.h"
#include "grammar/spelling.h"
#include "grammar/turn_grammar.h"
#include "text/tokenizer.h"

namespace outrider::testing {

// A token for each byte, and some that straddle the joints of JSON and of calls.
class JointTokenizer : public Tokenizer {
 public:
  JointTokenizer() : Tokenizer(vocabulary_of(), {}) {}

  std::string spelling(Token token) const override { return decode({&token, 1}); }

 private:
  static Vocabulary vocabulary_of() {
    Vocabulary vocabulary;
    const auto add = [&](std::string_view bytes) {
      vocabulary.define(vocabulary.size(), bytes, TokenKind::kOrdinary);
    };
    for (int byte = 0; byte < 256; ++byte) add(std::string(1, static_cast<char>(byte)));
    for (const char* joint : {R"(", ")",
                              R"(": ")",
                              R"(": )",
                              R"("})",
                              R"("])",
                              R"(a")",
                              R"(a", "a")",
                              R"(", "")",
                              R"("")",
                              R"({")",
                              R"([")",
                              R"( "a)",
                              R"(\")",
                              R"(\n)",
                              R"(\u00)",
                              R"(\ud83d)",
                              R"(\ude00)",
                              ", ",
                              "}, {",
                              "], [",
                              "[]",
                              "{}",
                              "1, 1",
                              "1]",
                              "0}",
                              "10",
                              ".0",
                              "e-",
                              "ab",
                              "aa",
                              "null",
                              "true",
                              "é",
                              "é\"",
                              "😀",
                              "\xA9\xC3",
                              "\n</parameter>\n",
                              "</arg_value>",
                              "</atem:parameter>\n",
                              "a>\n",
                              "a</arg_key>",
                              "a\">"}) {
      add(joint);
    }
    return vocabulary;
  }

  void append_tokens(std::string_view text, std::vector<Token>& tokens) const override {
    for (const char byte : text) tokens.push_back(static_cast<unsigned char>(byte));
  }
};

// Writes under a grammar with no model and no threads. It throws a logic_error at a dead end, and
// where a mask differs from what the matcher takes.
class Walker {
 public:
  const JointTokenizer tokenizer;

  // Throws the Error that would refuse the request.
  void compile(const ConstraintRequest& request, OutputFormat format = {}) {
    const auto compiled = std::make_shared<grammar::Grammar>();
    grammar::Builder strict(compiled->rules, {kMaxCompileSteps, {}});
    grammar::Builder lenient(compiled->rules, {kMaxCompileSteps, {}});
    compiled->root =
        grammar::Turn{request, format, Section::kContent}.rule(reader_, strict, lenient);
    compiled->masks = masks_;
    compiled->number = ++compilations_;
    matcher_.emplace(compiled, std::stop_token());
    length_ = 0;
  }

  bool accepts(std::string_view text) {
    rewind();
    return std::ranges::all_of(text, [&](unsigned char byte) { return push(byte); }) &&
           matcher_->is_complete();
  }

  // Nothing if the output does not end within `max_tokens`.
  std::optional<std::string> sample(std::mt19937& random, std::size_t max_tokens) {
    rewind();
    for (std::string text; length_ < max_tokens;) {
      const std::vector<Token> tokens = allowed(/*checks=*/random() % 16 == 0, text);
      if (matcher_->is_complete() && (tokens.empty() || random() % 3 == 0)) return text;
      if (tokens.empty()) throw std::logic_error("a dead end after " + text);
      const Token token = draw(tokens, random);
      if (!push(token)) throw std::logic_error("the mask allows too much after " + text);
      text += tokenizer.bytes(token);
    }
    return std::nullopt;
  }

 private:
  void rewind() { matcher_->roll_back(std::exchange(length_, 0)); }
  bool push(Token token) { return matcher_->accept(token) && ++length_; }

  std::vector<Token> allowed(bool checks, const std::string& text) {
    std::vector<std::uint32_t> mask((tokenizer.vocabulary_size() + 31) / 32);
    matcher_->fill(mask);
    std::vector<Token> tokens;
    for (Token token = 0; token < tokenizer.vocabulary_size(); ++token) {
      const bool is_allowed = mask[token / 32] >> token % 32 & 1;
      if (is_allowed) tokens.push_back(token);
      if (!checks) continue;
      if (matcher_->accept(token) != is_allowed)
        throw std::logic_error("a wrong mask after " + text);
      matcher_->roll_back(is_allowed);
    }
    return tokens;
  }

  // With a taste for joints and a few bytes, so that values end and recur.
  Token draw(const std::vector<Token>& tokens, std::mt19937& random) const {
    std::vector<Token> tasty;
    std::ranges::copy_if(tokens, std::back_inserter(tasty), [](Token token) {
      return token >= 256 ||
             std::string_view("\"}],a01").find(static_cast<char>(token)) != std::string_view::npos;
    });
    const std::vector<Token>& pool = !tasty.empty() && random() % 2 == 0 ? tasty : tokens;
    return pool[random() % pool.size()];
  }

  grammar::XgrammarReader reader_{tokenizer, tokenizer.vocabulary_size()};
  std::shared_ptr<const grammar::Masks> masks_ =
      std::make_shared<grammar::Masks>(spellings(tokenizer, tokenizer.vocabulary_size()));
  std::uint64_t compilations_ = 0;
  std::optional<grammar::Matcher> matcher_;
  std::size_t length_ = 0;
};

}  // namespace outrider::testing
