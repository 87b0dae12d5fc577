#pragma once

#include <span>
#include <string_view>

namespace outrider {

// Maths, code, chat and editing in turn, so that the first few are a fair mix too.
std::span<const std::string_view> built_in_prompts();

}  // namespace outrider
