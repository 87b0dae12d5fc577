#include "models/reading.h"

#include <fmt/format.h>

#include <algorithm>

namespace outrider {
namespace {

constexpr std::string_view kTextConfig = "text_config";

}  // namespace

Config text_config(const Config& root) {
  return root.has(kTextConfig) ? root.section(kTextConfig) : root;
}

std::string text_key(const Config& root, std::string_view key) {
  return root.has(kTextConfig) ? fmt::format("{}.{}", kTextConfig, key) : std::string(key);
}

TargetParts read_outline(std::string family, const Config& text) {
  return {.family = std::move(family),
          .width = text.size("hidden_size"),
          .vocabulary = text.size("vocab_size"),
          .max_context = read_max_context(text)};
}

bool ties_head(const Config& root) {
  return root.over(text_config(root)).flag("tie_word_embeddings").value_or(false);
}

std::string_view spelling_in(const Config& config, std::string_view published,
                             std::string_view resaved) {
  return config.has(resaved) && !config.has(published) ? resaved : published;
}

void require_flag(const Config& config, std::string_view key, bool value) {
  config.refuse_if(config.flag(key).value_or(value) != value, key);
}

void require_integer(const Config& config, std::string_view key, int value) {
  config.refuse_if(config.integer(key).value_or(value) != value, key);
}

void require_text(const Config& config, std::string_view key, std::string_view value) {
  config.refuse_if(config.text(key).value_or(std::string(value)) != value, key);
}

int read_parts_per_layer(const Config& config, std::string_view key, int layers) {
  constexpr int kMostParts = 1 << 17;  // four times those of the largest published models
  return config.bounded(key, std::nullopt, std::min(kMaxCount, kMostParts / std::max(layers, 1)));
}

ExpertCounts read_expert_counts(const Config& config, std::string_view total_key,
                                std::string_view chosen_key, int layers) {
  const int total = read_parts_per_layer(config, total_key, layers);
  return {total,
          config.bounded(chosen_key, std::nullopt, total == kUnknownSize ? kMaxCount : total)};
}

MixtureSettings read_qwen_experts(const Config& config, int width, int layers) {
  return {
      .expert = read_mlp(config, "moe_intermediate_size", width),
      .counts = read_expert_counts(config, spelling_in(config, "num_experts", "num_local_experts"),
                                   "num_experts_per_tok", layers)};
}

std::optional<MlpSettings> read_shared_experts(const Config& config, std::string_view key,
                                               MlpSettings expert) {
  if (config.number(key) == 0) return std::nullopt;
  expert.inner *= config.bounded(key, 1, kMaxSize / std::max(expert.inner, 1));
  return expert;
}

std::unique_ptr<Mixture> with_shared_experts(const Binder& binder, const MixtureSettings& settings,
                                             const std::optional<MlpSettings>& shared) {
  if (!shared) return std::make_unique<Mixture>(binder, settings);
  return std::make_unique<Mixture>(binder, settings, Mlp(binder.under("shared_experts"), *shared));
}

void LayerLists::check_length(std::string_view key, std::size_t found) const {
  if (!config_.is_list(key) || found >= static_cast<std::size_t>(needed())) return;
  // A list that is too short for the target has the same finding when its MTP layers are read.
  const bool for_mtp = found >= static_cast<std::size_t>(layers_);
  config_.error(
      key,
      for_mtp ? fmt::format("expected {} entries, for {} layers and {} MTP layers, "
                            "found {}",
                            needed(), layers_, mtp_layers_, found)
              : fmt::format("expected {} entries, one for each layer, found {}", layers_, found),
      for_mtp ? "restore the original model's list, whose last entries describe the MTP "
                "layers; --drafter none does not need them"
              : "restore the published list");
}

std::vector<bool> LayerLists::choices(std::string_view key, Names these, Names others,
                                      FunctionRef<bool(int)> usual) const {
  const std::vector<std::string> entries = config_.texts(key);
  check_length(key, entries.size());
  std::vector<bool> result;
  bool reported = false;
  for (int i = 0; i < needed(); ++i) {
    const auto is_among = [&](Names names) {
      return i < std::ssize(entries) && std::ranges::count(names, entries[i]) > 0;
    };
    const bool known = is_among(these) || is_among(others);
    result.push_back(known ? is_among(these) : usual(i));
    if (known || i >= std::ssize(entries) || std::exchange(reported, true)) continue;
    config_.error(
        key, fmt::format("entry {} is {:?}, which is not supported", i, entries[i].substr(0, 80)),
        fmt::format("use a checkpoint whose layers are {}{}{}", fmt::join(these, ", "),
                    others.size() > 0 ? " or " : "", fmt::join(others, ", ")));
  }
  return result;
}

std::vector<double> LayerLists::numbers(std::string_view key,
                                        FunctionRef<double(int)> usual) const {
  std::vector<double> entries = config_.numbers(key);
  check_length(key, entries.size());
  while (std::ssize(entries) < needed()) entries.push_back(usual(static_cast<int>(entries.size())));
  entries.resize(needed());
  if (std::ranges::any_of(entries, [](double entry) { return entry < 0; })) {
    config_.error(key, "expected no negative entry", "restore the published list");
  }
  return entries;
}

TextPrefix::TextPrefix(const Binder& root, std::vector<std::string_view> spellings)
    : root_(root), spellings_(std::move(spellings)) {
  std::swap(spellings_.front(), spellings_[holder_of(0)]);
}

std::size_t TextPrefix::holder_of(int layer) const {
  const auto holder = std::ranges::find_if(spellings_, [&](std::string_view spelling) {
    const std::string name = fmt::format("{}.layers.{}", spelling, layer);
    return root_.stores(name) || root_.lists(name + ".input_layernorm.weight");
  });
  return holder == spellings_.end() ? 0 : holder - spellings_.begin();
}

std::string TextPrefix::layer(int index) const {
  return fmt::format("{}.layers.{}", spellings_[holder_of(index)], index);
}

MtpDescription TextPrefix::appended_mtp(int depth) const {
  constexpr int kMostLayers = 16;
  constexpr std::string_view kKey = "num_nextn_predict_layers";
  const Config config = root_.config();
  int stored = 0;
  while (stored < kMostLayers && root_.under(layer(depth + stored)).stores("eh_proj")) ++stored;
  const int declared = std::min(text_config(config).integer(kKey).value_or(stored), kMostLayers);

  MtpDescription mtp{.key = text_key(config, kKey), .witness = "eh_proj.weight"};
  for (int d = 0; d < std::max(stored, declared); ++d) {
    root_.skip(layer(depth + d));
    if (d < declared) mtp.prefixes.push_back(layer(depth + d));
  }
  return mtp;
}

Predictor bind_appended_join(const Binder& binder, int width, NormStyle norm) {
  return {.embedding_norm = RmsNorm(binder, "enorm", width, norm),
          .state_norm = RmsNorm(binder, "hnorm", width, norm),
          .join = Linear(binder, "eh_proj", width, 2 * width)};
}

MatrixHandle bind_table_if_stored(const Binder& binder, std::string_view name, int vocabulary,
                                  int width, Use use) {
  return binder.stores(name) ? binder.table(name, vocabulary, width, use) : MatrixHandle();
}

}  // namespace outrider
