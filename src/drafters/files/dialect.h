#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "drafters/files/evidence.h"

// What the dialects of several kinds of drafter have in common.
namespace outrider {

// The first entry of `architectures`, or nothing.
std::string architecture_of(const Config& root);

// A draft length, if the config gives a sound one.
std::optional<int> read_length(const Config& config, std::string_view key);

// target_hidden_size, or else the drafter's own `width`, which `layers` gave.
Claim read_target_width(const Config& root, const Config& layers, int width);

// Of the speculators library's configs.
std::optional<std::string> speculators_type(const Config& root);
Config speculators_proposal(const Config& root);               // holds speculative_tokens
std::optional<Config> speculators_layers(const Config& root);  // a finding if absent

}  // namespace outrider
