#pragma once

#include <vector>

#include "text/call_spelling.h"
#include "text/chat/conversation.h"
#include "text/chat/template_probe.h"

// What a template has no place for is written into the messages that it does show.
namespace outrider::chat {

// Rewrites `conversation` so that a template with these traits leaves none of it out.
void apply_fallbacks(Conversation& conversation, const TemplateTraits& traits,
                     const CallSpelling& spelling);

// If there are developer messages, they and the system messages become one first system message.
void fold_developer_messages(std::vector<Message>& messages);

// Adds `text` to the first message if that is the system's, and else puts such a message first.
void instruct(std::vector<Message>& messages, const PromptText& text);

PromptText documents_text(const jinja::Value& documents);

}  // namespace outrider::chat
