#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "base/json.h"
#include "base/text_file.h"
#include "text/text_codec.h"

namespace outrider::testing {

inline Json read_json(const std::string& path) { return parse_json(read_text_file(path), path); }

inline FileFetcher files_in(const std::string& folder) {
  return [folder](std::string_view name) {
    const std::string path = folder + "/" + std::string(name);
    return access(path.c_str(), F_OK) == 0 ? std::optional(path) : std::nullopt;
  };
}

}  // namespace outrider::testing
