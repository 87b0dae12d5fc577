#pragma once

#include <optional>
#include <vector>

#include "checkpoint/config.h"

namespace outrider {

// What a family of Llama-like layers assumes where its config is silent.
struct WindowDefaults {
  bool is_on = false;                  // use_sliding_window
  std::optional<int> first_layer = 0;  // max_window_layers; unset: the family has no such key
  std::optional<int> positions;        // sliding_window
};

// The window of each layer; 0 sees every position. `layer_types` says which layers slide. Without
// it, use_sliding_window turns on those from max_window_layers up.
std::vector<int> read_windows(const Config& config, int depth, WindowDefaults defaults);

}  // namespace outrider
