#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "layers/mixture.h"
#include "pairing/target.h"

// What the families' configs and tensor names have in common.
namespace outrider {

// `text_config`, or the whole file of a text-only export.
Config text_config(const Config& root);
// The full name of one of its keys.
std::string text_key(const Config& root, std::string_view key);
// Of a Hugging Face config: hidden_size, vocab_size and the context.
TargetParts read_outline(std::string family, const Config& text);
bool ties_head(const Config& root);
// The published key, unless the config has only the one that transformers saves in its place.
std::string_view spelling_in(const Config& config, std::string_view published,
                             std::string_view resaved);

// Refuses a flag that is given with another value than the one that is implemented.
void require_flag(const Config& config, std::string_view key, bool value);
// Likewise a whole number, and a string.
void require_integer(const Config& config, std::string_view key, int value);
void require_text(const Config& config, std::string_view key, std::string_view value);

// A count of parts, such as experts, that each have their own matrices in each of the layers.
int read_parts_per_layer(const Config& config, std::string_view key, int layers);
ExpertCounts read_expert_counts(const Config& config, std::string_view total_key,
                                std::string_view chosen_key, int layers);
MixtureSettings read_qwen_experts(const Config& config, int width, int layers);
// The one MLP that stands for the shared experts that `key` counts, if there are any.
std::optional<MlpSettings> read_shared_experts(const Config& config, std::string_view key,
                                               MlpSettings expert);
std::unique_ptr<Mixture> with_shared_experts(const Binder& binder, const MixtureSettings& settings,
                                             const std::optional<MlpSettings>& shared);

// Lists with an entry for each layer. A longer one is cut, as when an override removes layers.
// A shorter one is a finding. `usual` stands in for every entry that is not there.
class LayerLists {
 public:
  using Names = std::initializer_list<std::string_view>;

  LayerLists(Config config, int layers, int mtp_layers = 0)
      : config_(std::move(config)), layers_(layers), mtp_layers_(mtp_layers) {}

  // Whether each entry is one of `these` and not one of `others`.
  std::vector<bool> choices(std::string_view key, Names these, Names others,
                            FunctionRef<bool(int)> usual) const;
  std::vector<double> numbers(std::string_view key, FunctionRef<double(int)> usual) const;

 private:
  int needed() const { return layers_ + mtp_layers_; }
  void check_length(std::string_view key, std::size_t found) const;

  Config config_;
  int layers_;
  int mtp_layers_;
};

// Where the text model's tensors lie, among the prefixes that its exports use.
class TextPrefix {
 public:
  TextPrefix(const Binder& root, std::vector<std::string_view> spellings);

  std::string_view main() const { return spellings_.front(); }
  std::string layer(int index) const;  // MTP layers may keep another prefix than the rest

  // The MTP layers that follow the target's `depth`, which the target is made to skip.
  // The config's num_nextn_predict_layers counts them, or else the files do.
  MtpDescription appended_mtp(int depth) const;

 private:
  std::size_t holder_of(int layer) const;

  Binder root_;
  std::vector<std::string_view> spellings_;
};

// enorm, hnorm and eh_proj, as those appended layers call them.
Predictor bind_appended_join(const Binder& binder, int width, NormStyle norm);
// A table of the predictor's own, or an absent handle if none is stored.
MatrixHandle bind_table_if_stored(const Binder& binder, std::string_view name, int vocabulary,
                                  int width, Use use);

}  // namespace outrider
