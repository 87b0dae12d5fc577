#include "cli/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace outrider {

// Each is defined by one file of src/models or src/drafters.
TargetParts build_glm5_next(const Blueprint& root);
TargetParts build_llama(const Blueprint& root);
TargetParts build_mistral4(const Blueprint& root);
TargetParts build_muse_glimmer(const Blueprint& root);
TargetParts build_qwen3_5(const Blueprint& root);
TargetParts build_step3p7(const Blueprint& root);
bool is_block_drafter(const Binder& binder);
bool is_eagle(const Binder& binder);
bool is_eagle3(const Binder& binder);
bool is_mistral_eagle(const Binder& binder);
bool is_other_speculator(const Binder& binder);
std::unique_ptr<Drafter> build_block_drafter(const Pairing& pairing);
std::unique_ptr<Drafter> build_eagle(const Pairing& pairing);
std::unique_ptr<Drafter> build_eagle3(const Pairing& pairing);
std::unique_ptr<Drafter> build_mistral_eagle(const Pairing& pairing);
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
    Family{"qwen3_moe", build_llama},
    Family{"qwen3_5", build_qwen3_5},
    Family{"qwen3_5_moe", build_qwen3_5},
    Family{"muse_glimmer", build_muse_glimmer},
    Family{"mistral4", build_mistral4},
    Family{"step3p7", build_step3p7},
    Family{"glm5_next", build_glm5_next},
};

struct DrafterKind {
  bool (*recognise)(const Binder& binder);
  DrafterBuilder build;
  std::string_view method;  // if its config may be a plain model's
};

// The first match wins, so kinds that declare themselves come before those told by their tensors.
constexpr std::array kDrafters{
    DrafterKind{is_mistral_eagle, build_mistral_eagle},
    DrafterKind{is_block_drafter, build_block_drafter},
    DrafterKind{is_eagle3, build_eagle3, "eagle3"},
    DrafterKind{is_other_speculator, refuse_other_speculator},
    DrafterKind{is_eagle, build_eagle, "eagle"},
};

// The model_type, less what only says how the text model was exported.
std::string family_name(const Binder& binder) {
  const Config config = binder.config();
  if (binder.checkpoint().layout() == Layout::kMistral) {
    return config.has("qk_nope_head_dim") ? "mistral4" : "mistral";
  }
  std::string type = config.text("model_type").value_or("");
  // Mistral's wrapper for images goes round several text models.
  if (type == "mistral3") type = config.section("text_config").text("model_type").value_or(type);
  constexpr std::string_view kTextOnly = "_text";
  if (type.ends_with(kTextOnly)) type.resize(type.size() - kTextOnly.size());
  return type;
}

}  // namespace

FamilyBuilder find_family(const Binder& binder) {
  const Config config = binder.config();
  const std::string type = family_name(binder);
  const auto family = std::ranges::find(kFamilies, type, &Family::model_type);
  if (family != kFamilies.end()) return family->build;
  std::vector<std::string_view> known;
  for (const Family& each : kFamilies) known.push_back(each.model_type);
  config.error("model_type", fmt::format("the family \"{}\" is not supported", type),
               fmt::format("use a model of one of these: {}", fmt::join(known, ", ")));
  return nullptr;
}

DrafterBuilder find_drafter(const Binder& binder, std::string_view method) {
  auto kind = std::ranges::find_if(kDrafters,
                                   [&](const DrafterKind& each) { return each.recognise(binder); });
  if (kind == kDrafters.end() && binder.is_dummy() && !method.empty()) {
    kind = std::ranges::find(kDrafters, method, &DrafterKind::method);
  }
  return kind == kDrafters.end() ? nullptr : kind->build;
}

}  // namespace outrider
