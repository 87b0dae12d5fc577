#include "pairing/model_plan.h"

namespace outrider {

std::unique_ptr<Target> plan_target(FamilyBuilder build, const Binder& binder, DType cache_type) {
  StateLayout layout(cache_type);
  TargetParts parts = build({binder, &layout});
  finish_binding(binder);
  return std::make_unique<Target>(std::move(parts), std::move(layout));
}

void finish_binding(const Binder& binder) {
  // Overrides may cut layers on purpose, and a config that failed to give a count has left layers
  // unbuilt: neither makes the rest of the file a fault.
  const bool cut =
      binder.checkpoint().source().config_overrides.find("_layers") != std::string::npos;
  if (!cut && !binder.config().lacks_a_count()) binder.fault_unclaimed();
  binder.finish();
}

}  // namespace outrider
