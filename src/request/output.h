#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"
#include "engine/job.h"

namespace outrider {

// A tool call, or in a stream a part of one.
struct CallPart {
  int index = 0;   // among the choice's calls
  std::string id;  // empty, like the name, in a part that continues its call
  std::string name;
  std::string arguments;  // JSON text
  bool complete = false;  // the call ends with this part. One that is cut off never does
};

enum class Finish : std::uint8_t { kStop, kLength, kToolCalls, kError };

// As `finish_reason` spells it.
std::string_view name_of(Finish finish);

struct Ending {
  Finish finish = Finish::kStop;
  // The stop string or token that ended the output, unless that was the tokenizer's own EOS.
  std::variant<std::monostate, std::string, Token> stop_reason;
  JobSummary summary;  // holds the message for kError
  int reasoning_tokens = 0;
};

// A stretch of one choice's reply: one update's worth, or after append() all of it.
struct Output {
  std::string text;  // a completion's text, or a chat's content; always valid UTF-8
  std::string reasoning;
  std::vector<CallPart> calls;
  std::vector<OutputToken> tokens;                // the stopping token too
  std::vector<PositionLogprobs> prompt_logprobs;  // from prompt token 1 on
  std::vector<Round> rounds;
  std::optional<Ending> ending;

  void append(Output more);
  void append(CallPart part);
};

}  // namespace outrider
