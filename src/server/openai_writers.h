#pragma once

#include <memory>

#include "server/reply.h"

namespace outrider {

std::unique_ptr<ReplyWriter> make_completion_writer(const Reply& reply);
std::unique_ptr<ReplyWriter> make_chat_writer(const Reply& reply);

}  // namespace outrider
