#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "cli/command_line.h"
#include "cli/line_reader.h"

namespace outrider {

// One message of a chat. Invalid UTF-8 is replaced.
Json chat_message(std::string_view role, std::string_view content);

// The JSON object on a line of a request file. Throws an Error if it holds none.
Json parse_request_line(const LineReader::Line& line);

// Such as "requests.jsonl, line 3: `message`".
std::string at_line(const LineReader& file, std::int64_t number, std::string_view message);

enum class FlagPriority : bool { kDefault, kOverride };

// Writes the flags' values into the body of a request. A system message that the body has stays.
void apply_request_flags(const RequestFlags& flags, FlagPriority priority, Json& body);

}  // namespace outrider
