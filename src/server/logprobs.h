#pragma once

#include <cstddef>
#include <span>

#include "base/json_fwd.h"
#include "server/reply.h"

namespace outrider {

// A completion's parallel lists for `output`, led by the prompt's if `output` holds its echo.
// `offset` counts the characters of the tokens written so far, and is advanced.
Json completion_logprobs(const Reply& reply, std::span<const Token> echoed_prompt,
                         const Output& output, std::size_t& offset);

// A chat's list of {token, logprob, bytes, top_logprobs}.
Json chat_logprobs(const Reply& reply, std::span<const OutputToken> tokens);

// [null, {"id": {logprob, rank, decoded_token}}, ...]
Json prompt_logprobs(const Reply& reply, std::span<const PositionLogprobs> positions);

}  // namespace outrider
