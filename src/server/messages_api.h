#pragma once

#include <memory>

#include "base/json_fwd.h"
#include "request/served_model.h"
#include "server/reply.h"

// Anthropic's Messages API, as a translation onto chat.
namespace outrider {

// Throws an Error that names the field at fault.
Json chat_from_messages(const ServedModel& model, const Json& json);

std::unique_ptr<ReplyWriter> make_messages_writer(const Reply& reply);

}  // namespace outrider
