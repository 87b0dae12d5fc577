#pragma once

#include "base/json_fwd.h"
#include "request/served_model.h"

// The routes that need the tokenizer but not the engine: a body in, a body out.
namespace outrider {

Json tokenize(const ServedModel& model, const Json& json);
Json detokenize(const ServedModel& model, const Json& json);
Json count_message_tokens(const ServedModel& model, const Json& json);

}  // namespace outrider
