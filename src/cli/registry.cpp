#include "cli/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace outrider {

// Each is defined by one file of src/models or src/drafters.
TargetParts build_llama(const Blueprint& root);

namespace {

struct Family {
  std::string_view model_type;
  FamilyBuilder build;
};

constexpr std::array kFamilies{
    Family{"llama", build_llama},
    Family{"qwen2", build_llama},
    Family{"qwen3", build_llama},
};

}  // namespace

FamilyBuilder find_family(const Binder& binder) {
  const Config config = binder.config();
  const std::string type = config.text("model_type").value_or("");
  const auto family = std::ranges::find(kFamilies, type, &Family::model_type);
  if (family != kFamilies.end()) return family->build;
  std::vector<std::string_view> known;
  for (const Family& each : kFamilies) known.push_back(each.model_type);
  config.error("model_type", fmt::format("the family \"{}\" is not supported", type),
               fmt::format("use a model of one of these: {}", fmt::join(known, ", ")));
  return nullptr;
}

DrafterBuilder find_drafter(const Binder& /*binder*/) { return nullptr; }

}  // namespace outrider
