#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "request/served_model.h"
#include "text/field.h"

// What the translations of other protocols onto a chat request share.
namespace outrider {

// A chat body with those fields of `body` that mean the same in every protocol.
Json chat_with_common_fields(const Field& body);

// Gives `chat` the effort nearest to `wanted` that the model's template accepts.
void set_nearest_effort(Json& chat, const ServedModel& model, std::string_view wanted);

// Chat's form of a tool whose `name`, `description` and `strict` are in `tool`.
Json function_tool(const Field& tool, const Field& parameters);

Json named_tool_choice(const Field& name);
Json function_call(const Field& id, const Field& name, std::string arguments);
Json schema_format(const Field& schema);

// A text part of a chat message. A part of any other type is refused.
Json text_part(const Field& part);

// A string as it is, or a list as text parts.
Json text_content(const Field& content);

// The texts of a string, or of a list of text parts.
std::vector<std::string> texts_of(const Field& content);

// Adds a system or developer message. Templates take one, at the start, so those at the start are
// merged. A later one becomes the user's, which also leaves the cached prefix as it was.
void add_instructions(Json& messages, const std::string& text);

// Adds to a string member of `message` that may not be there yet.
void append_text(Json& message, const char* key, std::string_view text);

}  // namespace outrider
