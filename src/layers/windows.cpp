#include "layers/windows.h"

#include <fmt/core.h>

#include <algorithm>

namespace outrider {

std::vector<int> read_windows(const Config& config, int depth, WindowDefaults defaults) {
  constexpr std::string_view kWindow = "sliding_window";
  constexpr std::string_view kFirst = "max_window_layers";
  const std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && std::ssize(types) < depth) {
    config.error(
        "layer_types",
        fmt::format("expected an entry for each of {} layers, found {}", depth, types.size()),
        "restore the published value");
  }
  const bool is_null = !config.has(kWindow) && std::ranges::count(config.keys(), kWindow) > 0;
  if (config.has(kWindow)) config.number(kWindow);  // it is no fault if no layer uses it
  const bool is_on = config.flag("use_sliding_window").value_or(defaults.is_on) && !is_null;
  int first = depth;
  if (is_on && types.empty()) {
    first = defaults.first_layer ? config.integer(kFirst).value_or(*defaults.first_layer) : 0;
  }

  std::vector<int> windows;
  for (int i = 0; i < depth; ++i) {
    const bool is_listed = i < std::ssize(types);
    const bool slides = is_listed ? types[i] == "sliding_attention" : i >= first;
    config.refuse_if(is_listed && !slides && types[i] != "full_attention", "layer_types");
    windows.push_back(slides ? config.size(kWindow, defaults.positions) : 0);
  }
  return windows;
}

}  // namespace outrider
