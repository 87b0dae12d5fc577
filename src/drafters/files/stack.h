#pragma once

#include <vector>

#include "layers/attention.h"
#include "layers/mlp.h"

namespace outrider {

// A drafter's Llama or Qwen3 layers.
struct StackSettings {
  int width;
  NormStyle norm;
  AttentionSettings attention;  // without a window
  MlpSettings mlp;
  std::vector<int> windows;  // one for each layer; 0 sees every position

  int depth() const { return static_cast<int>(windows.size()); }
};

struct StackStyle {
  bool head_norms = false;
  bool slides_by_default = false;  // where there is no layer_types
};

// `config` holds the layers' keys.
StackSettings read_stack(const Config& config, const Binder& binder, StackStyle style);

// layers.N, or midlayer for the first layer of an export that calls it so.
Binder layer_binder(const Binder& binder, int index);

}  // namespace outrider
