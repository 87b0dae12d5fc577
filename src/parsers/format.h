#pragma once

#include <cstdint>
#include <string_view>

#include "text/call_spelling.h"

namespace outrider {

enum class ReasoningFormat : std::uint8_t {
  kNone,
  kQwen3,
  kStep,
  kGlm,
  kDeepSeekR1,  // starts in reasoning unless the prompt closed it
  kDeepSeekV3,  // the same tags, but the model may answer at once
  kMistral,
  kMuse
};

enum class ToolFormat : std::uint8_t {
  kNone,
  kHermes,
  kQwenXml,
  kGlm,
  kLlamaJson,
  kMistral,
  kMuse
};

// How a model marks its reasoning and its tool calls.
struct OutputFormat {
  ReasoningFormat reasoning = ReasoningFormat::kNone;
  ToolFormat tools = ToolFormat::kNone;

  bool operator==(const OutputFormat&) const = default;
};

// By the values of --reasoning-parser and --tool-call-parser: vLLM's names, or "none". Any other
// is a UsageError that lists them.
ReasoningFormat reasoning_format_named(std::string_view name);
ToolFormat tool_format_named(std::string_view name);

std::string_view name_of(ReasoningFormat format);
std::string_view name_of(ToolFormat format);

// How to show a call to a model whose template cannot, so that `format` reads what it writes.
CallSpelling call_spelling(ToolFormat format);

// The format that a model was trained to write. `family` is its config's model_type, and
// `chat_template` its template's source; either may be empty.
OutputFormat default_output_format(std::string_view family, std::string_view chat_template);

}  // namespace outrider
