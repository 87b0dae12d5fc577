#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "server/reply.h"
#include "server/response_store.h"

namespace outrider {

// Writes replies of OpenAI's Responses API, which repeat some settings of `body`, their request.
// With `stored_input`, the response is put on `shelf` before the client learns that it is finished.
std::unique_ptr<ReplyWriter> make_responses_writer(const Reply& reply, const Json& body,
                                                   ResponseStore::Shelf shelf,
                                                   std::optional<std::string> stored_input);

}  // namespace outrider
