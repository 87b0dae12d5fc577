#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "engine/constraint.h"
#include "parsers/output_parser.h"
#include "request/stop_strings.h"
#include "text/detokenizer.h"

namespace outrider {

// What a request says about the text of its reply.
struct DecodingOptions {
  StopScanner stops;  // before any output
  bool include_stop = false;
  bool skip_special_tokens = true;
  bool include_reasoning = true;
  OutputFormat format;  // empty for a completion
  ToolUse tools;
};

// Takes one sequence's tokens through the detokenizer, the parser and the stop strings.
//
// Stop strings apply to the answer: not to reasoning, to a call, or to the blanks that part the
// answer from reasoning. One that spells a marker, such as "</think>", stops at that marker.
class OutputReader {
 public:
  // `tokenizer` and `options` must outlive the reader.
  OutputReader(const Tokenizer& tokenizer, const DecodingOptions& options,
               std::span<const Token> prompt);

  // Takes the next token, never the one that stopped generation. Nothing follows a stop string.
  std::vector<OutputPiece> push(Token token);

  // Gives up what was held back, in which a stop string may still be found.
  std::vector<OutputPiece> finish(OutputEnd end, std::optional<Token> stop_token);

  const std::optional<std::string>& stop_string() const { return stop_string_; }
  int reasoning_tokens() const { return parser_.reasoning_tokens(); }

 private:
  void take(std::vector<OutputPiece> pieces);
  void take_answer(std::string_view text);
  void release(std::size_t bytes);

  const Tokenizer& tokenizer_;
  const DecodingOptions& options_;
  Detokenizer detokenizer_;
  OutputParser parser_;
  StopScanner scanner_;
  std::vector<OutputPiece> settled_;
  std::string held_;  // the end of the answer, which may begin a stop string
  bool has_answer_ = false;
  bool follows_marker_ = false;
  std::optional<std::string> stop_string_;
};

// `inner`, which may be null, ending also with the token at which a reader finds a stop string.
std::unique_ptr<Constraint> with_stop_strings(std::unique_ptr<Constraint> inner,
                                              const Tokenizer& tokenizer,
                                              std::shared_ptr<const DecodingOptions> options,
                                              std::span<const Token> prompt);

}  // namespace outrider
