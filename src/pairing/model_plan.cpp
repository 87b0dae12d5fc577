#include "pairing/model_plan.h"

#include <charconv>

#include "checkpoint/config_keys.h"
#include "checkpoint/config_overrides.h"

namespace outrider {
namespace {

// An override may cut layers on purpose, and then their tensors are no fault.
void skip_cut_layers(const Binder& binder, int depth) {
  const std::set<std::string> overridden = overridden_keys(binder.checkpoint().source());
  if (!overridden.contains("num_hidden_layers") && !overridden.contains("n_layers")) return;
  constexpr std::string_view kLayers = "layers.";
  for (const auto& [name, tensor] : binder.checkpoint().tensors()) {
    const std::size_t at = name.find(kLayers);
    if (at == std::string::npos) continue;
    int layer = 0;
    std::from_chars(&name[at + kLayers.size()], name.data() + name.size(), layer);
    if (layer >= depth) binder.skip(name);
  }
}

void finish(const Binder& binder, std::string_view family) {
  // A config that failed to give a count has left layers unbuilt, and their keys unread.
  if (!binder.config().lacks_a_count()) {
    binder.fault_unclaimed();
    binder.report_unread_keys(family);
  }
  binder.finish();
}

}  // namespace

std::unique_ptr<Target> plan_target(FamilyBuilder build, const Binder& binder, DType cache_type) {
  StateLayout layout(cache_type);
  TargetParts parts = build({binder, &layout});
  skip_cut_layers(binder, static_cast<int>(parts.layers.size()));
  finish(binder, parts.family);
  return std::make_unique<Target>(std::move(parts), std::move(layout));
}

void finish_binding(const Binder& binder) { finish(binder, kDrafterFamily); }

}  // namespace outrider
