#pragma once

#include <string>

#include "base/json_fwd.h"
#include "engine/job.h"
#include "server/reply.h"

// The fields of a line of OpenAI's batch output: `id`, `custom_id`, `response` and `error`.
namespace outrider {

// `response.body` is what the server would have sent.
void add_batch_result(const Reply& reply, bool is_chat, Json& line);

// The line has its `error` already.
void add_batch_failure(const std::string& message, Blame blame, Json& line);

}  // namespace outrider
