#pragma once

#include <memory>
#include <optional>
#include <string>

#include "text/chat/content_format.h"
#include "text/chat_encoder.h"
#include "text/jinja/syntax.h"
#include "text/tokenizer.h"

namespace outrider::chat {

struct ChatTemplate {
  // Throws an Error that names `origin` and the line.
  ChatTemplate(std::string text, std::string_view origin);

  std::string source;
  jinja::Node root;
  ContentFormat content_format;
};

struct ChatTemplates {
  ChatTemplate standard;
  std::optional<ChatTemplate> tool_use;  // for requests with tools
};

// `variables` holds bos_token and the like, and the default keyword arguments.
std::shared_ptr<const ChatEncoder> make_template_encoder(std::shared_ptr<const Tokenizer> tokenizer,
                                                         ChatTemplates templates,
                                                         jinja::Dict variables);

}  // namespace outrider::chat
