// Mistral's EAGLE heads, which are made of their target's kind of layer as MTP is.
#include <fmt/core.h>

#include "drafters/files/fit.h"
#include "drafters/mtp/repeated.h"

namespace outrider {

bool is_mistral_eagle(const Binder& binder) {
  if (binder.checkpoint().layout() != Layout::kMistral) return false;
  if (binder.stores("eagle_linear")) return true;
  if (!binder.is_dummy() && !binder.lists("eagle_linear.weight")) return false;
  // No header can be read, and params.json names no architecture.
  std::string_view name = binder.checkpoint().source().name;
  while (name.ends_with('/')) name.remove_suffix(1);
  const Config config = binder.config();
  return config.has("qk_nope_head_dim") &&
         (!config.has("moe") || name.ends_with("eagle") || name.ends_with("Eagle"));
}

std::unique_ptr<Drafter> build_mistral_eagle(const Pairing& pairing) {
  const Config config = pairing.binder.config();
  const TargetParts& target = pairing.target.parts();
  if (target.eagle_head == nullptr) {
    config.error("qk_nope_head_dim",
                 fmt::format("the drafter was made for another model: it is an EAGLE head for "
                             "Mistral's models with latent attention, and the target is {}",
                             target.family),
                 "use a drafter that was trained for this target");
    return nullptr;
  }
  require_final_tap(pairing, "EAGLE");
  fit_target(pairing,
             {.width = {config, "dim", config.size("dim")},
              .vocabulary = {config, "vocab_size", config.size("vocab_size")},
              .taps = {config, "", {pairing.target.depth()}}},
             "eagle_linear");
  ChainParts parts{.needs = {.method = "eagle", .dialect = "mistral", .kind = "EAGLE"},
                   .layout = StateLayout(pairing.target.layout().cache_type())};
  Predictor head = target.eagle_head(parts.blueprint(pairing.binder));
  return make_repeated_drafter(pairing, std::move(parts), std::move(head));
}

}  // namespace outrider
