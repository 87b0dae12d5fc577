#pragma once

#include <string>
#include <string_view>

// Anthropic's clients keep a thinking block only if it has a signature, and send that back as it
// is. Nothing is proved by ours: a client may write its history as it likes.
namespace outrider {

// If the block does not show `thinking`, its signature carries it to the next turn.
std::string signature_of(std::string_view thinking, bool is_shown);

// Empty unless `signature` carries some.
std::string thinking_in(std::string_view signature);

}  // namespace outrider
