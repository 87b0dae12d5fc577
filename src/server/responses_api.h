#pragma once

#include <memory>

#include "base/json_fwd.h"
#include "request/served_model.h"
#include "server/reply.h"

// OpenAI's Responses API, as a translation onto chat. Nothing is stored between requests.
namespace outrider {

// Throws an Error that names the field at fault.
Json chat_from_responses(const ServedModel& model, const Json& json);

// A response repeats some settings of `body`, its request.
std::unique_ptr<ReplyWriter> make_responses_writer(const Reply& reply, const Json& body);

}  // namespace outrider
