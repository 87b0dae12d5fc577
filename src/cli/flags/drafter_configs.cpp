#include "cli/flags/drafter_configs.h"

#include "base/json.h"
#include "cli/flags/speculative_config.h"
#include "cli/flags/values.h"

namespace outrider {
namespace {

bool names_lookup(const Json& config) {
  const auto method = config.find("method");
  return method != config.end() && method->is_string() && is_lookup(method->get<std::string>());
}

bool completes(const Json& value, const Json& before) {
  return value.size() == 1 && !before.contains(value.begin().key()) && !names_lookup(value) &&
         !names_lookup(before);
}

}  // namespace

DrafterConfigs split_by_drafter(std::span<const std::string> values) {
  const auto parsed = [](const std::string& text) { return parse_json(text, "the value"); };
  DrafterConfigs configs;
  for (const std::string& text : values) {
    const Json value = parsed(text);
    if (!value.contains("model") && !value.contains("method")) {
      merge_json_object(configs.shared, text);
      continue;
    }
    if (configs.own.empty() || !completes(value, parsed(configs.own.back())))
      configs.own.emplace_back();
    merge_json_object(configs.own.back(), text);
  }
  if (configs.shared.empty()) return configs;
  for (std::string& config : configs.own) merge_json_object(config, configs.shared);
  return configs;
}

}  // namespace outrider
