#include "drafters/files/evidence.h"

#include <fmt/core.h>

#include <algorithm>

namespace outrider {
namespace {

constexpr const char* kUseItsConfig = "use the config that was published with these weights";

int codes_per_element(const TensorInfo& tensor) {
  if (tensor.type == DType::kU8) return 2;
  return tensor.type == DType::kI32 ? 8 : 1;
}

}  // namespace

Witness stored_extent(const Binder& binder, std::string_view name, int axis) {
  for (const char* suffix : {"", ".weight", ".weight_packed"}) {
    const std::string tensor = std::string(name) + suffix;
    const TensorInfo* found = binder.find(tensor);
    if (found == nullptr || axis >= std::ssize(found->shape) || found->shape[axis] > kMaxSize) {
      continue;
    }
    return {binder.prefix() + tensor,
            static_cast<int>(found->shape[axis]) * (axis == 1 ? codes_per_element(*found) : 1)};
  }
  return {"", kUnknownSize};
}

bool is_faulted(const Config& config, std::string_view key) {
  return std::ranges::any_of(config.findings().all(), [&](const Finding& finding) {
    const std::string_view subject = finding.subject;
    return finding.severity == Severity::kError && subject.substr(subject.rfind('.') + 1) == key;
  });
}

int confirm_size(const Claim& claim, const Witness& first, const Witness& second, int unit) {
  const int implied = claim.value * unit;
  if (implied == kUnknownSize || first.size == kUnknownSize || first.size != second.size ||
      first.size == implied) {
    return claim.value;
  }
  claim.config.error(claim.key,
                     fmt::format("the config implies a size of {}, but {} and {} have {}", implied,
                                 first.name, second.name, first.size),
                     kUseItsConfig);
  return first.size % unit == 0 && first.size / unit <= kMaxSize ? first.size / unit : kUnknownSize;
}

bool confirm_part(const Config& config, std::string_view key, bool declared, const Binder& binder,
                  std::string_view name) {
  const std::string tensors = binder.prefix() + std::string(name);
  if (binder.is_dummy() || declared == binder.stores(name)) return declared;
  if (declared && binder.checkpoint().is_lost(tensors)) return true;
  config.error(key,
               declared ? fmt::format("the config calls for {}, which is not stored", tensors)
                        : fmt::format("the config does not call for {}, which is stored", tensors),
               kUseItsConfig);
  binder.skip(name);
  return false;
}

}  // namespace outrider
