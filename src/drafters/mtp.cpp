#include "drafters/mtp.h"

namespace outrider {

std::unique_ptr<Drafter> build_mtp(const Pairing& pairing) {
  pairing.binder.config().findings().error(
      pairing.target_checkpoint.config_file(), "mtp", "this model declares no MTP layers",
      "name a drafter with --drafter, or leave the flag out for suffix matching");
  return nullptr;
}

}  // namespace outrider
