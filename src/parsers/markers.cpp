#include "parsers/markers.h"

#include <algorithm>
#include <string>

#include "text/tokenizer.h"

namespace outrider {
namespace {

using enum Mark;

std::vector<Marker> reasoning_markers(OutputFormat format) {
  if (has_messages(format)) {
    return {{kMessageStart, "<|start|>"}, {kMessageBody, "<|message|>"}, {kMessageEnd, "<|eom|>"}};
  }
  if (format.reasoning == ReasoningFormat::kNone) return {};
  if (format.reasoning == ReasoningFormat::kMistral) {
    return {{kThinkOpen, "[THINK]"}, {kThinkClose, "[/THINK]"}};
  }
  return {{kThinkOpen, "<think>"}, {kThinkClose, "</think>"}};
}

std::vector<Marker> tool_markers(ToolFormat format) {
  switch (format) {
    case ToolFormat::kNone:
      return {};
    case ToolFormat::kHermes:
      return {{kBlockOpen, "<tool_call>"}, {kBlockClose, "</tool_call>"}};
    case ToolFormat::kQwenXml:
      return {{kBlockOpen, "<tool_call>"}, {kBlockClose, "</tool_call>"},
              {kCallOpen, "<function="},   {kCallClose, "</function>"},
              {kKeyOpen, "<parameter="},   {kValueClose, "</parameter>"}};
    case ToolFormat::kGlm:
      return {{kBlockOpen, "<tool_call>"}, {kBlockClose, "</tool_call>"},
              {kKeyOpen, "<arg_key>"},     {kKeyClose, "</arg_key>"},
              {kValueOpen, "<arg_value>"}, {kValueClose, "</arg_value>"}};
    case ToolFormat::kLlamaJson:
      return {{kBlockOpen, "<|python_tag|>"}};
    case ToolFormat::kMistral:
      return {{kBlockOpen, "[TOOL_CALLS]"}, {kValueOpen, "[ARGS]"}};
    case ToolFormat::kMuse:
      return {{kBlockOpen, "<atem:function_calls>"}, {kBlockClose, "</atem:function_calls>"},
              {kCallOpen, "<atem:invoke"},           {kCallClose, "</atem:invoke>"},
              {kKeyOpen, "<atem:parameter"},         {kValueClose, "</atem:parameter>"}};
  }
  return {};
}

// The end of a prompt: its last marker token, if it has one, and the text after that.
struct Tail {
  std::optional<Token> marker;
  std::span<const Token> before;
  std::string text;
};

Tail tail_of(const Tokenizer& tokenizer, std::span<const Token> prompt) {
  std::size_t start = prompt.size();
  while (start > 0 && !tokenizer.is_added(prompt[start - 1])) --start;
  Tail tail{.text = tokenizer.decode(prompt.subspan(start))};
  if (start > 0) {
    tail.marker = prompt[start - 1];
    tail.before = prompt.first(start - 1);
  }
  return tail;
}

}  // namespace

Markers::Markers(const Tokenizer& tokenizer, OutputFormat format)
    : markers_(reasoning_markers(format)) {
  for (const Marker& marker : tool_markers(format.tools)) markers_.push_back(marker);
  if (const auto call = call_that_ends_reasoning(format.reasoning); call && !find(kBlockOpen)) {
    markers_.push_back({kBlockOpen, *call});
  }
  for (Marker& marker : markers_) {
    const std::optional<Token> token = tokenizer.find(marker.text);
    if (token && tokenizer.is_added(*token)) marker.token = token;
  }
}

const Marker* Markers::find(Mark mark) const {
  const auto found = std::ranges::find(markers_, mark, &Marker::mark);
  return found == markers_.end() ? nullptr : &*found;
}

const Marker* Markers::find(Token token) const {
  const auto found = std::ranges::find(markers_, std::optional(token), &Marker::token);
  return found == markers_.end() ? nullptr : &*found;
}

std::optional<std::string_view> call_that_ends_reasoning(ReasoningFormat format) {
  switch (format) {
    case ReasoningFormat::kQwen3:
    case ReasoningFormat::kStep:
    case ReasoningFormat::kGlm:
      return "<tool_call>";
    case ReasoningFormat::kMistral:
      return "[TOOL_CALLS]";
    default:
      return std::nullopt;
  }
}

Section first_section(const Tokenizer& tokenizer, OutputFormat format,
                      std::span<const Token> prompt) {
  if (format.reasoning == ReasoningFormat::kNone && !has_messages(format)) return Section::kContent;
  const Markers markers(tokenizer, format);
  const Tail tail = tail_of(tokenizer, prompt);
  const Marker* last = tail.marker ? markers.find(*tail.marker) : nullptr;

  if (has_messages(format)) {
    if (!last || last->mark != kMessageBody) return Section::kHeader;
    return tail_of(tokenizer, tail.before).text.ends_with("to=self") ? Section::kReasoning
                                                                     : Section::kContent;
  }

  std::size_t searched = 0;
  for (const Mark mark : {kThinkOpen, kThinkClose}) {
    const Marker* marker = markers.find(mark);
    const std::size_t position = tail.text.rfind(marker->text);
    if (marker->token || position == std::string::npos || position < searched) continue;
    last = marker;
    searched = position;
  }
  if (last) return last->mark == kThinkOpen ? Section::kReasoning : Section::kContent;
  if (format.reasoning == ReasoningFormat::kMistral) return Section::kContent;
  return format.reasoning == ReasoningFormat::kDeepSeekR1 ? Section::kReasoning
                                                          : Section::kUndecided;
}

}  // namespace outrider
