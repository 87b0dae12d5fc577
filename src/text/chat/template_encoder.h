#pragma once

#include <memory>
#include <optional>

#include "text/chat/chat_template.h"
#include "text/chat_encoder.h"
#include "text/tokenizer.h"

namespace outrider::chat {

struct ChatTemplates {
  ChatTemplate standard;
  std::optional<ChatTemplate> tool_use;  // for requests with tools
};

// `variables` holds bos_token and the like, and the default keyword arguments.
std::shared_ptr<const ChatEncoder> make_template_encoder(std::shared_ptr<const Tokenizer> tokenizer,
                                                         ChatTemplates templates,
                                                         jinja::Dict variables, ContentStyle style);

}  // namespace outrider::chat
