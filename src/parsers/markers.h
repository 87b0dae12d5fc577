#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "parsers/format.h"

namespace outrider {

class Tokenizer;

// What a marker does. Each format spells some of these.
enum class Mark : std::uint8_t {
  kThinkOpen,
  kThinkClose,
  kMessageStart,  // Muse: a header follows
  kMessageBody,
  kMessageEnd,
  kBlockOpen,  // around one call or several
  kBlockClose,
  kCallOpen,
  kCallClose,
  kKeyOpen,
  kKeyClose,
  kValueOpen,  // Mistral: of all the arguments
  kValueClose,
};

struct Marker {
  Mark mark;
  std::string_view text;
  std::optional<Token> token;  // if there is one, other tokens that spell the text are no marker
};

// The markers of one format in one vocabulary.
class Markers {
 public:
  Markers(const Tokenizer& tokenizer, OutputFormat format);

  std::span<const Marker> all() const { return markers_; }
  const Marker* find(Mark mark) const;
  const Marker* find(Token token) const;

 private:
  std::vector<Marker> markers_;
};

// Whether a turn is a series of messages with headers.
inline bool has_messages(OutputFormat format) {
  return format.reasoning == ReasoningFormat::kMuse || format.tools == ToolFormat::kMuse;
}

// The marker with which a call ends reasoning that was left open, if one does.
std::optional<std::string_view> call_that_ends_reasoning(ReasoningFormat format);

enum class Section : std::uint8_t {
  kReasoning,
  kContent,
  kHeader,
  kUndecided,  // reasoning if the first thing that is not blank is kThinkOpen, else content
};

// Where the output that follows `prompt` starts.
Section first_section(const Tokenizer& tokenizer, OutputFormat format,
                      std::span<const Token> prompt);

}  // namespace outrider
