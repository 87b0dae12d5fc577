#include "text/chat_encoder.h"

#include "base/error.h"
#include "base/json.h"

namespace outrider {

bool ChatEncoder::accepts_reasoning_effort(std::string_view effort) const {
  const Json messages = parse_json(R"([{"role": "user", "content": "Hello"}])", "messages");
  try {
    encode(messages, {.reasoning_effort = std::string(effort)});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace outrider
