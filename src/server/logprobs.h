#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "server/reply.h"

// Logprobs are written straight to text, and join a reply as literals: as a tree, a position with
// 20 alternatives would take 13 KB.
namespace outrider {

// A completion's parallel lists for `tokens`, led by those of `echoed_prompt` unless it is empty.
// `offset` counts the characters of the tokens written so far, and is advanced.
Json completion_logprobs(const Reply& reply, std::span<const Token> echoed_prompt,
                         std::span<const PositionLogprobs> prompt_positions,
                         std::span<const OutputToken> tokens, std::size_t& offset);

// A chat's {token, logprob, bytes, top_logprobs} of each token, between commas.
std::string chat_logprobs(const Reply& reply, std::span<const OutputToken> tokens);

// [null, {"id": {logprob, rank, decoded_token}}, ...]
Json prompt_logprobs(const Reply& reply, std::span<const PositionLogprobs> positions);

// The list of `entries`, which are JSON texts between commas.
Json json_list(std::string_view entries);

}  // namespace outrider
