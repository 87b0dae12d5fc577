#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cli/flags/known_flag.h"

namespace outrider {

// Every flag of `vllm serve` that no command declares, with the --no- form of each switch. Flags
// that vLLM has dropped but old scripts still pass are among them, and so are llama.cpp's
// commonest.
std::vector<KnownFlag> foreign_flags();

// vLLM adds --mm- flags with each release, and none of them concerns text.
std::optional<KnownFlag> as_multimodal_flag(std::string_view name);

// Whether vLLM takes this value of one of our flags for "not set".
bool leaves_unset(std::string_view name, std::string_view value);

// The long name for one of vLLM's short or other names. Any other name is given back.
std::string_view unalias(std::string_view name);

}  // namespace outrider
