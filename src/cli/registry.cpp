#include "cli/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace outrider {

// Each is defined by one file of src/models or src/drafters.
TargetParts build_llama(const Blueprint& root);
bool is_block_drafter(const Binder& binder);
bool is_eagle(const Binder& binder);
bool is_eagle3(const Binder& binder);
bool is_other_speculator(const Binder& binder);
std::unique_ptr<Drafter> build_block_drafter(const Pairing& pairing);
std::unique_ptr<Drafter> build_eagle(const Pairing& pairing);
std::unique_ptr<Drafter> build_eagle3(const Pairing& pairing);
std::unique_ptr<Drafter> refuse_other_speculator(const Pairing& pairing);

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

struct DrafterKind {
  bool (*recognise)(const Binder& binder);
  DrafterBuilder build;
};

// The first match wins, so kinds that declare themselves come before those told by their tensors.
constexpr std::array kDrafters{
    DrafterKind{is_block_drafter, build_block_drafter},
    DrafterKind{is_eagle3, build_eagle3},
    DrafterKind{is_other_speculator, refuse_other_speculator},
    DrafterKind{is_eagle, build_eagle},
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

DrafterBuilder find_drafter(const Binder& binder) {
  const auto kind = std::ranges::find_if(
      kDrafters, [&](const DrafterKind& each) { return each.recognise(binder); });
  return kind == kDrafters.end() ? nullptr : kind->build;
}

}  // namespace outrider
