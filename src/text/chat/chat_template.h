#pragma once

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/content_format.h"
#include "text/chat/conversation.h"
#include "text/jinja/limits.h"
#include "text/jinja/syntax.h"

namespace outrider::chat {

// The form in which a template gets each message's content.
struct ContentForms {
  ContentFormat format = ContentFormat::kString;
  std::vector<std::string> string_roles = {"tool"};  // these get a string under kParts too
};

struct Rendering {
  const ContentForms& content;
  bool add_generation_prompt = true;
  std::time_t now = 0;
  double max_seconds = jinja::kMaxRenderSeconds;
};

struct ChatTemplate {
  // Throws an Error that names `origin` and the line.
  ChatTemplate(std::string text, std::string_view origin);

  // Whether the source has `word` as a string of its own.
  bool quotes(std::string_view word) const;

  // The conversation's roles must be ones that the template knows.
  PromptText render(const Conversation& conversation, const Rendering& how) const;

  std::string source;
  jinja::Node root;
  ContentFormat content_format;
};

}  // namespace outrider::chat
