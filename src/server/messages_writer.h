#pragma once

#include <memory>

#include "base/json_fwd.h"
#include "server/reply.h"

namespace outrider {

// Writes replies of Anthropic's Messages API. `body` is the request's.
std::unique_ptr<ReplyWriter> make_messages_writer(const Reply& reply, const Json& body);

}  // namespace outrider
