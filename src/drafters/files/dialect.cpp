#include "drafters/files/dialect.h"

#include <vector>

namespace outrider {

std::string architecture_of(const Config& root) {
  if (!root.is_list("architectures")) return root.text("architectures").value_or("");
  const std::vector<std::string> names = root.texts("architectures");
  return names.empty() ? "" : names.front();
}

std::optional<int> read_length(const Config& config, std::string_view key) {
  const int length = config.count(key, kUnknownSize);
  return length == kUnknownSize ? std::nullopt : std::optional(length);
}

Claim read_target_width(const Config& root, const Config& layers, int width) {
  constexpr std::string_view kKey = "target_hidden_size";
  return root.has(kKey) ? Claim{root, kKey, root.size(kKey)} : Claim{layers, "hidden_size", width};
}

std::optional<std::string> speculators_type(const Config& root) {
  return root.text("speculators_model_type");
}

Config speculators_proposal(const Config& root) {
  const Config settings = root.section("speculators_config");
  const std::vector<Config> methods = settings.sections("proposal_methods");
  return methods.empty() ? settings : methods.front();
}

std::optional<Config> speculators_layers(const Config& root) {
  constexpr std::string_view kKey = "transformer_layer_config";
  const Config layers = root.section(kKey);
  if (!layers.empty()) return layers;
  if (!is_faulted(root, kKey)) {
    root.error(kKey, "expected the shape of the drafter's layers, found nothing",
               "use the config that was published with these weights");
  }
  return std::nullopt;
}

}  // namespace outrider
