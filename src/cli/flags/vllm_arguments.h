#pragma once

#include <span>
#include <string>
#include <vector>

#include "checkpoint/findings.h"

namespace outrider {

// Rewrites vLLM's spellings (`--a_b`, `-tp`, `--flag.key value`) as `--flag` or `--flag=value`.
// Flags that make no difference here become notes, and those that cannot be honoured become
// errors, each under the name that was typed; both are left out of the result.
std::vector<std::string> translate_vllm_arguments(std::span<const std::string> arguments,
                                                  Findings& verdicts);

// Whether an argument is written as a flag, rather than as a value such as -1 or a sentence.
bool looks_like_flag(std::string_view argument);

}  // namespace outrider
