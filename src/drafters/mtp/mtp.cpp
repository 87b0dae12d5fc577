#include "drafters/mtp/mtp.h"

#include <fmt/format.h>

#include "drafters/files/fit.h"
#include "drafters/mtp/repeated.h"
#include "drafters/mtp/staggered.h"

namespace outrider {
namespace {

// Exports often drop the layers and keep the key.
bool are_stored(const Binder& binder, const MtpDescription& mtp) {
  std::vector<std::string> absent;
  for (const std::string& prefix : mtp.prefixes) {
    if (binder.is_dummy() || binder.stores(prefix) || binder.under(prefix).lists(mtp.witness)) {
      continue;
    }
    absent.push_back(prefix + ".*");
  }
  if (absent.empty()) return true;
  binder.config().error(
      mtp.key,
      fmt::format("the config declares MTP layers, but the files hold no {}",
                  fmt::join(absent, ", ")),
      "use an export that keeps them, or name another drafter or none with --drafter");
  return false;
}

}  // namespace

std::unique_ptr<Drafter> build_mtp(const Pairing& pairing) {
  const Binder& binder = pairing.binder;
  const MtpDescription& mtp = pairing.target.parts().mtp;
  const int count = static_cast<int>(mtp.prefixes.size());
  if (count == 0) {
    binder.config().error(
        "mtp", "this model declares no MTP layers",
        "name a drafter with --drafter, or leave the flag out for suffix matching");
    return nullptr;
  }
  mtp.check_config(binder.config(), count);
  require_final_tap(pairing, "MTP");
  if (!are_stored(binder, mtp)) return nullptr;

  const bool staggered = mtp.wiring == MtpDescription::Wiring::kStaggered;
  ChainParts parts{
      .needs = {.method = "mtp", .dialect = pairing.target.parts().family, .kind = "MTP"},
      .layout = StateLayout(pairing.target.layout().cache_type())};
  std::vector<Predictor> predictors;
  for (int d = 0; d < (staggered ? count : 1); ++d) {
    const Binder layer = binder.under(mtp.prefixes[d]);
    predictors.push_back(mtp.build({layer, &parts.layout, d + 1}, d, count));
    if (!binder.config().lacks_a_count()) layer.fault_unclaimed();
  }
  if (staggered) {
    return make_staggered_drafter(pairing, std::move(parts.needs), std::move(parts.layout),
                                  std::move(predictors));
  }
  return make_repeated_drafter(pairing, std::move(parts), std::move(predictors.front()), mtp);
}

}  // namespace outrider
