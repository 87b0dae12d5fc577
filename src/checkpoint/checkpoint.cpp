#include "checkpoint/checkpoint.h"

#include <algorithm>

#include "base/json.h"
#include "base/text_file.h"
#include "checkpoint/config_overrides.h"
#include "checkpoint/file_faults.h"
#include "checkpoint/locate.h"
#include "checkpoint/weight_files.h"

namespace outrider {
namespace {

constexpr std::string_view kAdapterConfig = "adapter_config.json";

std::string_view config_name(Layout layout) {
  return layout == Layout::kMistral ? "params.json" : "config.json";
}

Layout detect_layout(Repository& repository) {
  const bool is_mistral = repository.has(config_name(Layout::kMistral)) &&
                          (has_weight_files(repository, Layout::kMistral) ||
                           !repository.has(config_name(Layout::kHuggingFace)));
  return is_mistral ? Layout::kMistral : Layout::kHuggingFace;
}

[[noreturn]] void explain_missing_config(Repository& repository, Layout layout) {
  const std::vector<std::string> names = repository.list();
  refuse_gguf_only(names);
  const Layout other = layout == Layout::kMistral ? Layout::kHuggingFace : Layout::kMistral;
  if (repository.has(config_name(other))) {
    throw Fault(fmt::format("is missing, though there is {}", config_name(other)),
                "leave the config and load formats at auto");
  }
  if (std::ranges::count(names, kAdapterConfig) > 0) {
    throw Fault(fmt::format("is missing, and {} shows a LoRA adapter, which is not supported",
                            kAdapterConfig),
                "merge it into its base model (PEFT's merge_and_unload), and name the result");
  }
  const auto below = std::ranges::find_if(
      names, [](const std::string& name) { return name.ends_with("/config.json"); });
  if (below != names.end()) {
    throw Fault(fmt::format("is missing, though there is {}", excerpt(*below)),
                "if that is the model, name its folder");
  }
  fail<Fault>("is missing, so this is no model, or only part of one");
}

Json read_config(Repository& repository, Layout layout) {
  if (!repository.has(config_name(layout))) explain_missing_config(repository, layout);
  const std::string path = fetch_text_file(repository, config_name(layout));
  Json config = parse_json(read_text_file(path), path);
  if (!config.is_object()) fail<Fault>("expected a JSON object, found {}", config.type_name());
  return config;
}

// transformers would apply the adapter, so the base weights alone are another model.
void refuse_adapter(Repository& repository, Findings& findings) {
  if (!repository.has(kAdapterConfig)) return;
  for (const char* weights : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (!repository.has(weights)) continue;
    return findings.error(
        repository.display_name(weights), weights,
        fmt::format("with {}, it is a LoRA adapter, which is not supported; the weights beside it "
                    "would run without it",
                    kAdapterConfig),
        "merge it into the weights (PEFT's merge_and_unload); or, if that has been done or the "
        "base model is wanted, move the adapter's files away");
  }
}

class StoredCheckpoint final : public Checkpoint {
 public:
  StoredCheckpoint(CheckpointSource source, std::unique_ptr<Repository> repository, Layout layout)
      : source_(std::move(source)),
        repository_(std::move(repository)),
        layout_(layout),
        weights_(*repository_, layout) {}

  // False if there is no config to go on.
  bool read(Findings& findings) {
    try {
      config_ = read_config(*repository_, layout_);
      override_config(findings);
      if (!source_.config_only) refuse_adapter(*repository_, findings);
    } catch (const Error& error) {
      findings.add(about_file(*repository_, config_name(layout_), finding_from(error)));
      // Damaged weights are a fault of their own, but absent ones mean that this is no model.
      if (!has_weight_files(*repository_, layout_)) return false;
    }
    if (!source_.config_only) weights_.read_headers(findings);
    return config_.is_object();
  }

  const CheckpointSource& source() const override { return source_; }
  Layout layout() const override { return layout_; }
  const Json& config() const override { return config_; }

  std::string config_file() const override {
    return repository_->display_name(config_name(layout_));
  }
  std::string file_of(const TensorInfo& tensor) const override {
    return repository_->display_name(weights_.file_of(tensor));
  }
  std::string index_file() const override {
    return repository_->display_name(weights_.entry_file());
  }

  const TensorIndex& tensors() const override { return weights_.tensors(); }
  bool is_lost(std::string_view tensor) const override { return weights_.is_lost(tensor); }

  bool has_file(std::string_view name) const override { return is_there(*repository_, name); }
  std::optional<std::string> fetch_file(std::string_view name) const override {
    return fetch_if_there(*repository_, name);
  }

  void map_weights() override { weights_.map(); }
  std::span<const std::byte> bytes_of(const TensorInfo& tensor) const override {
    return weights_.bytes_of(tensor);
  }
  void will_read(std::span<const std::byte> bytes) const override { MappedFile::prefetch(bytes); }
  void done_reading(std::span<const std::byte> bytes) const override { MappedFile::release(bytes); }
  void require_unchanged() const override { weights_.require_unchanged(); }

 private:
  void override_config(Findings& findings) {
    try {
      apply_overrides(source_, config_);
    } catch (const Error& error) {
      findings.error(config_file(), "--hf-overrides", error.what(),
                     R"(write it as in '{"num_hidden_layers": 4}')");
    }
  }

  CheckpointSource source_;
  std::unique_ptr<Repository> repository_;
  Layout layout_;
  Json config_;
  WeightFiles weights_;
};

}  // namespace

std::unique_ptr<Checkpoint> Checkpoint::open(const CheckpointSource& source, Findings& findings) {
  try {
    std::unique_ptr<Repository> repository = locate(source);
    const Layout layout = source.layout ? *source.layout : detect_layout(*repository);
    auto checkpoint = std::make_unique<StoredCheckpoint>(source, std::move(repository), layout);
    if (checkpoint->read(findings)) return checkpoint;
  } catch (const Fault& fault) {
    findings.error(source.name, source.name, fault.problem(), fault.fix());
  }
  return nullptr;
}

}  // namespace outrider
