#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace outrider {

// The local path of one of a checkpoint's small files, if it has that file.
using FileFetcher = std::function<std::optional<std::string>(std::string_view name)>;

}  // namespace outrider
