#include "drafters/files/named_target.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <vector>

namespace outrider {
namespace {

// Words of a model's name that say who stored it or how, and not which model it is.
constexpr std::array<std::string_view, 20> kStorageWords{
    "awq",  "bf16", "block", "dynamic",   "fp16",  "fp4",   "fp8",  "gptq",  "hf",     "int4",
    "int8", "meta", "nvfp4", "quantized", "w4a16", "w8a16", "w8a8", "mxfp4", "nvidia", "text"};

// "Meta-Llama-3.1-8B-FP8" and the cache's "models--meta-llama--Llama-3.1-8B" give "llama318b".
std::string bare_name(std::string_view name) {
  if (const auto dashes = name.rfind("--"); dashes != std::string_view::npos) {
    name.remove_prefix(dashes + 2);
  }
  std::string bare;
  std::string word;
  for (const unsigned char c : std::string(name) + ' ') {
    if (std::isalnum(c)) {
      word += static_cast<char>(std::tolower(c));
      continue;
    }
    if (std::ranges::count(kStorageWords, word) == 0) bare += word;
    word.clear();
  }
  return bare;
}

// The bare names in a path or a Hugging Face name, from the last. A snapshot's hash is none.
std::vector<std::string> names_in(const std::filesystem::path& path) {
  std::vector<std::string> names;
  for (const std::filesystem::path& part : path) {
    if (part == "snapshots") break;
    if (std::string name = bare_name(part.native()); !name.empty()) {
      names.insert(names.begin(), std::move(name));
    }
  }
  return names;
}

bool is_called(const Checkpoint& target, const Config& config, const std::string& name) {
  const std::vector<std::string> named = names_in(name);
  if (named.empty()) return true;
  std::error_code ignored;
  const std::filesystem::path given = target.source().name;
  const std::array<std::filesystem::path, 3> paths{
      given, std::filesystem::canonical(given, ignored), config.text("_name_or_path").value_or("")};
  return std::ranges::any_of(paths, [&](const std::filesystem::path& path) {
    return std::ranges::any_of(names_in(path), [&](const std::string& each) {
      return each == named[0] || (named.size() > 1 && each == named[1] + named[0]);
    });
  });
}

// Qwen3_5ForCausalLM is the text model of Qwen3_5ForConditionalGeneration.
std::string_view stem(std::string_view architecture) {
  return architecture.substr(0, architecture.rfind("For"));
}

}  // namespace

std::optional<NamedTarget> names_other_target(const Pairing& pairing) {
  Findings unheard;  // these keys change nothing, so an ill-typed one is no fault
  const Checkpoint& checkpoint = pairing.target_checkpoint;
  const Config target(checkpoint.config(), checkpoint.config_file(), unheard);
  const Config config = pairing.binder.config();
  const Config verifier = config.section("speculators_config").section("verifier");

  for (const auto& [holder, key] :
       {std::pair(verifier, "name_or_path"), std::pair(config, "target_model_name_or_path")}) {
    if (holder.is_text(key) && !is_called(checkpoint, target, *holder.text(key))) {
      return NamedTarget{holder, key, *holder.text(key)};
    }
  }
  const std::vector<std::string> named = verifier.texts("architectures");
  const std::vector<std::string> actual = target.texts("architectures");
  if (!named.empty() && !actual.empty() && stem(named.front()) != stem(actual.front())) {
    return NamedTarget{verifier, "architectures", "a " + named.front()};
  }
  const int depth = pairing.target.depth();
  if (const int layers = config.integer("num_target_layers").value_or(depth);
      layers != depth && depth != kUnknownSize) {
    return NamedTarget{config, "num_target_layers", fmt::format("a model of {} layers", layers)};
  }
  return std::nullopt;
}

}  // namespace outrider
