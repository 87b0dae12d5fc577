#include "cli/flags/drafter_configs.h"

#include "base/json.h"
#include "cli/flags/values.h"

namespace outrider {

DrafterConfigs split_by_drafter(std::span<const std::string> values) {
  const auto parsed = [](const std::string& text) { return parse_json(text, "the value"); };
  DrafterConfigs configs;
  for (const std::string& text : values) {
    const Json value = parsed(text);
    if (!value.contains("model") && !value.contains("method")) {
      merge_json_object(configs.shared, text);
      continue;
    }
    const bool completes = !configs.own.empty() && value.size() == 1 &&
                           !parsed(configs.own.back()).contains(value.begin().key());
    merge_json_object(completes ? configs.own.back() : configs.own.emplace_back(), text);
  }
  if (configs.shared.empty()) return configs;
  for (std::string& config : configs.own) merge_json_object(config, configs.shared);
  return configs;
}

}  // namespace outrider
