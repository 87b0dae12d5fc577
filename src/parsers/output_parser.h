#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "parsers/format.h"
#include "parsers/tools.h"

namespace outrider {

class Tokenizer;

// A stretch of output whose meaning is settled.
struct OutputPiece {
  enum class Kind : std::uint8_t {
    kReasoning,
    kContent,
    kCallName,       // opens the next call, and holds its whole name
    kCallArguments,  // more of the JSON text of the latest call
    kCallEnd,        // the latest call is whole. One that is cut off never gets this
    kMarker,         // the spelling of a marker, after the pieces that it settled
  };
  Kind kind;
  std::string text;  // empty only for kCallEnd
};

enum class OutputEnd : std::uint8_t {
  kByModel,  // which may leave out the last tags of a call
  kCutOff,
};

// Splits one sequence's output into reasoning, content and tool calls as it arrives. However the
// text is cut, the pieces add up to the same result. No output makes it throw.
class OutputParser {
 public:
  // The end of `prompt` says whether the output starts inside reasoning. `skip_special_tokens`
  // drops those that mean nothing in `format`. `tokenizer` and `tools` must outlive the parser.
  OutputParser(const Tokenizer& tokenizer, OutputFormat format, const ToolUse& tools,
               std::span<const Token> prompt, bool skip_special_tokens = true);
  ~OutputParser();

  // Takes the next token, never the one that stopped generation. `text` is what it adds to the
  // decoded output, special tokens included; a stop string may have cut it short.
  std::vector<OutputPiece> feed(Token token, std::string_view text);

  // Takes text in which no token is a marker, such as the detokenizer's last bytes.
  std::vector<OutputPiece> feed(std::string_view text);

  // Ends the output, and gives up what was held back.
  std::vector<OutputPiece> finish(OutputEnd end = OutputEnd::kByModel);

  // Of the tokens fed so far.
  int reasoning_tokens() const;

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

// A fresh random id of the form that the format's chat templates accept back.
std::string make_tool_call_id(ToolFormat format);

}  // namespace outrider
