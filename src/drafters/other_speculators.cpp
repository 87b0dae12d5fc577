// The speculators library's other algorithms, which are refused by name.
#include <fmt/core.h>

#include "drafters/files/dialect.h"
#include "pairing/drafter.h"

namespace outrider {

bool is_other_speculator(const Binder& binder) {
  return binder.config().has("speculators_model_type");
}

std::unique_ptr<Drafter> refuse_other_speculator(const Pairing& pairing) {
  const Config root = pairing.binder.config();
  if (const auto type = speculators_type(root)) {
    root.error("speculators_model_type", fmt::format("\"{}\" is not supported", *type),
               "use a drafter of type eagle3, peagle, dflash, dflash2 or dspark");
  }
  return nullptr;
}

}  // namespace outrider
