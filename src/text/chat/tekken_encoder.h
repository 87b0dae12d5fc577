#pragma once

#include <memory>

#include "text/bpe/tekken.h"
#include "text/chat_encoder.h"
#include "text/jinja/value.h"

namespace outrider::chat {

// Builds Mistral's prompts from token ids, so that a typed "[INST]" stays text. Null unless the
// file's format is v13 or v15. Of `default_kwargs`, only reasoning_effort is read.
std::shared_ptr<const ChatEncoder> make_tekken_encoder(bpe::Tekken tekken,
                                                       jinja::Dict default_kwargs);

}  // namespace outrider::chat
