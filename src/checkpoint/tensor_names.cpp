#include "checkpoint/tensor_names.h"

#include <algorithm>
#include <array>
#include <vector>

namespace outrider {
namespace {

constexpr std::string_view kModel = "model.";
constexpr std::string_view kLanguageModel = "language_model.";

constexpr std::array<std::string_view, 4> kRotaryTables{"inv_freq", "original_inv_freq",
                                                        "cos_cached", "sin_cached"};
constexpr std::array<std::string_view, 16> kRoundingAids{
    "input_scale",  "input_global_scale", "input_zero_point", "activation_scale", "qscale_act",
    "output_scale", "output_zero_point",  "prob_scale",       "q_scale",          "k_scale",
    "v_scale",      "kv_scale",           "q_zero_point",     "k_zero_point",     "v_zero_point",
    "kv_zero_point"};

// Of torch.compile, of activation checkpointing and of FSDP, which wrap any module.
constexpr std::array<std::string_view, 3> kWrappers{"_orig_mod.", "_checkpoint_wrapped_module.",
                                                    "_fsdp_wrapped_module."};

bool consume(std::string_view& name, std::string_view part) {
  if (!name.starts_with(part)) return false;
  name.remove_prefix(part.size());
  return true;
}

// The length of what every name has in front of the model's own: "module.", "base_model.".
std::size_t shared_prefix(const TensorIndex& tensors) {
  if (tensors.empty()) return 0;
  const std::string_view first = tensors.begin()->first;
  const std::string_view last = tensors.rbegin()->first;  // they are sorted
  std::size_t prefix = 0;
  for (std::size_t start = 0, dot = 0; (dot = first.find('.', start)) != std::string_view::npos;
       start = dot + 1) {
    const std::string_view part = first.substr(start, dot + 1 - start);
    const std::string shared(first.substr(0, dot + 1));
    if (part == kLanguageModel || !last.starts_with(shared)) break;
    const std::string below = shared + std::string(kModel);
    const auto next = tensors.lower_bound(below);
    if (part == "module." || (next != tensors.end() && next->first.starts_with(below))) {
      prefix = shared.size();
    }
  }
  return prefix;
}

// Saving a model again can repeat the start of its names, or move the head and the vision tower
// below it.
std::string without_nesting(std::string_view name) {
  std::string_view rest = name;
  int models = 0;
  int language_models = 0;
  while (rest.starts_with(kModel) || rest.starts_with(kLanguageModel)) {
    models += consume(rest, kModel) ? 1 : 0;
    language_models += consume(rest, kLanguageModel) ? 1 : 0;
  }
  const bool is_deep = models + language_models > 1;
  if (models > 0 && (rest.starts_with("lm_head.") || (is_deep && rest.starts_with("mtp.")))) {
    return std::string(rest);
  }
  const bool is_tower = rest.starts_with("visual.") || rest.starts_with("vision_");
  if (models <= 1 && language_models <= (is_tower ? 0 : 1)) return std::string(name);
  std::string plain(kModel);
  if (language_models > 0 && !is_tower) plain += kLanguageModel;
  return plain.append(rest);
}

std::string unwrapped(std::string_view name) {
  if (name.find("_mod") == std::string_view::npos) return without_nesting(name);
  std::string bare;
  while (!name.empty()) {
    const std::string_view part = name.substr(0, std::min(name.find('.'), name.size() - 1) + 1);
    if (std::ranges::count(kWrappers, part) == 0) bare += part;
    name.remove_prefix(part.size());
  }
  return without_nesting(bare);
}

}  // namespace

bool is_inert_tensor(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('.') + 1);
  if (std::ranges::count(kRotaryTables, last) > 0) {
    return name.find("rotary") != std::string_view::npos;
  }
  // A stack's companions join with an underscore: experts.down_proj_activation_scale.
  constexpr std::string_view kStack = "_proj_";
  const std::size_t stack = last.find(kStack);
  return std::ranges::count(kRoundingAids, stack == std::string_view::npos
                                               ? last
                                               : last.substr(stack + kStack.size())) > 0;
}

std::optional<Renaming> unwrap_names(TensorIndex& tensors) {
  const std::size_t prefix = shared_prefix(tensors);
  std::vector<Renaming> renamings;
  for (const auto& [name, tensor] : tensors) {
    std::string plain = unwrapped(std::string_view(name).substr(prefix));
    if (plain != name) renamings.push_back({name, std::move(plain)});
  }
  std::optional<Renaming> first;
  for (const Renaming& renaming : renamings) {
    if (tensors.contains(renaming.read_as)) continue;  // it will be reported as having no place
    auto entry = tensors.extract(renaming.stored);
    entry.key() = renaming.read_as;
    tensors.insert(std::move(entry));
    if (!first) first = renaming;
  }
  return first;
}

}  // namespace outrider
