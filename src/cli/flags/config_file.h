#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace outrider {

constexpr std::size_t kMaxConfigBytes = 256
                                        << 10;  // of the file, and again with aliases written out
constexpr std::size_t kMaxConfigDepth = 32;
constexpr std::size_t kMaxConfigKeys = 1024;  // in one mapping

// The YAML of --config as a JSON object, with a key for each flag. A flag's own value, or each item
// of its list, stays the text that was written, since only the flag knows what it means. Within an
// inner mapping, numbers and booleans have their types. Throws an Error that names the line.
Json parse_config_file(const std::string& yaml);
Json read_config_file(const std::string& path);

// true, yes and on, or false, no and off, in any of YAML's cases.
std::optional<bool> parse_yaml_boolean(std::string_view text);

}  // namespace outrider
