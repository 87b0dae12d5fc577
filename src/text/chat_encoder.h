#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "base/token.h"
#include "text/call_spelling.h"

namespace outrider {

// From the least to the most.
constexpr std::string_view kReasoningEfforts[] = {"none", "minimal", "low", "medium",
                                                  "high", "xhigh",   "max"};

// --chat-template-content-format: how a template is given a message's content.
enum class ContentStyle { kAuto, kString, kOpenAi };

// The fields of a chat request, besides `messages`, that shape the prompt. The pointers are
// borrowed for the call; a null pointer and a JSON null both mean that the field is absent.
struct ChatOptions {
  const Json* tools = nullptr;
  const Json* documents = nullptr;
  const Json* template_kwargs = nullptr;  // chat_template_kwargs
  std::optional<std::string> reasoning_effort;
  bool add_generation_prompt = true;
  bool continue_final_message = false;  // refused together with add_generation_prompt
  bool add_special_tokens = false;
  std::optional<std::time_t> now;  // for templates that print the date; the clock if absent
  CallSpelling call_spelling;      // for a template that has no place for tools or calls
};

struct ChatPrompt {
  std::vector<Token> tokens;
  std::string text;  // what the template rendered; for tekken, the decoded tokens
};

// Turns a conversation into a prompt, by a Jinja template or by Mistral's id-level encoding.
// Immutable once loaded, so any number of threads may share one.
class ChatEncoder {
 public:
  virtual ~ChatEncoder() = default;

  // `messages` is OpenAI's list, as the client sent it. Throws an Error that names the field at
  // fault, or that carries the template's own rejection. What a client wrote stays text,
  // even if it spells a control token.
  virtual ChatPrompt encode(const Json& messages, const ChatOptions& options) const = 0;

  // The Jinja source used for requests with tools, from which a reply format can be recognised.
  // Empty for tekken.
  virtual std::string_view template_source() const = 0;

  // The token with which the model's turn ends, if one does. A chat stops there.
  virtual std::optional<Token> turn_end() const = 0;

  // Whether a simple request with this `reasoning_effort` is encoded without an error.
  bool accepts_reasoning_effort(std::string_view effort) const;
};

}  // namespace outrider
