// EAGLE-3, which drafts one token in a pass, and P-EAGLE, which drafts them all in one.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "drafters/depth_rows.h"
#include "drafters/eagle/description.h"
#include "drafters/eagle/layers.h"

namespace outrider {
namespace {

// The first layer's attention reads the token's embedding beside the state, each normed.
class PairedResidual final : public Residual {
 public:
  PairedResidual(const Binder& layer, const Eagle3Description& description, DraftTables tables)
      : tables_(std::move(tables)),
        embedding_norm_(layer, "input_layernorm", description.stack.width, description.stack.norm),
        state_norm_(layer, "hidden_norm", description.stack.width, description.stack.norm),
        norm_before_residual_(description.norm_before_residual) {}

  Entry read(const Pass& pass, Matrix stream) const override {
    const Matrix joined = pass.take(2 * stream.cols);
    const Matrix embedding = joined.columns(0, stream.cols);
    const Matrix normed = joined.columns(stream.cols, stream.cols);
    tables_.embed(pass, embedding);
    embedding_norm_.apply(pass.backend(), embedding, embedding);
    state_norm_.apply(pass.backend(), stream, normed);
    return {joined, normed};
  }

  void update(const Pass& pass, Matrix stream, const Entry& entry, const Sublayer& sublayer,
              PendingNorm& next) const override {
    if (norm_before_residual_) pass.backend().assign(stream, entry.saved);
    sublayer.forward(pass, entry.input, {stream, true, &next});
  }

 private:
  DraftTables tables_;
  RmsNorm embedding_norm_;
  RmsNorm state_norm_;
  bool norm_before_residual_;
};

// The width of the tensors that go with fc's columns. If fc has others, that is the one fault.
int width_beside_fuser(const Binder& binder, const Fit& fit) {
  const int stored = stored_extent(binder, "fc", 1).size;
  return stored == kUnknownSize || stored == fit.feature_width ? fit.feature_width : kUnknownSize;
}

// Turns the taps into a state.
class Fuser {
 public:
  Fuser(const Pairing& pairing, const Eagle3Description& description, const Fit& fit)
      : fc_(bind_fuser(pairing.binder, "fc", description.stack.width, fit,
                       pairing.binder.stores("fc.bias"))) {
    using FeatureNorm = Eagle3Description::FeatureNorm;
    const Binder& binder = pairing.binder;
    const int width = width_beside_fuser(binder, fit);
    const auto add_norm = [&](const std::string& name, int columns) {
      norms_.push_back({RmsNorm(binder, name, columns, description.stack.norm), columns});
    };
    if (description.feature_norm == FeatureNorm::kWhole) add_norm("input_norm", width);
    if (description.feature_norm != FeatureNorm::kEachTap) return;
    if (width == kUnknownSize) {
      binder.skip("fc_norm");
      return;
    }
    for (const Tap tap : fit.taps) {
      add_norm(fmt::format("fc_norm.{}", norms_.size()), pairing.target.width_of(tap));
    }
  }

  int feature_width() const { return fc_.cols(); }

  Matrix apply(Scratch& scratch, Matrix features) const {
    if (norms_.empty()) return fc_.apply(scratch, features);
    const Matrix normed = scratch.take(features.rows, features.cols);
    int first = 0;
    for (const auto& [norm, columns] : norms_) {
      norm.apply(scratch.backend(), features.columns(first, columns),
                 normed.columns(first, columns));
      first += columns;
    }
    return fc_.apply(scratch, normed);
  }

 private:
  struct ColumnNorm {
    RmsNorm norm;
    int columns;
  };

  Linear fc_;
  std::vector<ColumnNorm> norms_;  // side by side
};

struct Eagle3Parts {
  DraftTables tables;
  Fuser fuser;
  RmsNorm norm;
  bool norm_output;
};

class Eagle3 : public ChainedDrafter {
 public:
  Eagle3(ChainParts chain, Eagle3Parts parts)
      : ChainedDrafter(std::move(chain)), parts_(std::move(parts)) {}

 protected:
  const Eagle3Parts& parts() const { return parts_; }

  Matrix states_of(Scratch& scratch, Matrix features) const final {
    return parts_.fuser.apply(scratch, features);
  }

  Matrix layer_input(const Pass& /*pass*/, Matrix states) const final { return states; }

  Drafted draft(const Pass& pass, Matrix states, RowKind /*kind*/) const final {
    const Matrix output = run_layers(pass, states);
    const Matrix normed = parts_.norm.apply(pass.scratch(), output);
    return {parts_.tables.logits(pass.scratch(), normed), parts_.norm_output ? normed : output};
  }

 private:
  Eagle3Parts parts_;
};

// After the root come rows of a mask token and a constant state, so no draft depends on another.
class ParallelEagle final : public Eagle3 {
 public:
  ParallelEagle(ChainParts chain, Eagle3Parts parts, Token mask_token, FloatsHandle mask_features)
      : Eagle3(std::move(chain), std::move(parts)),
        mask_token_(mask_token),
        mask_features_(mask_features) {}

  int round_slots(int depth, int /*expansions*/) const override { return std::max(depth - 1, 0); }

  std::unique_ptr<DraftRound> begin_round(Scratch& scratch,
                                          std::span<const DraftSequence> sequences) const override {
    return std::make_unique<ParallelRound>(*this, scratch, sequences);
  }

 private:
  class ParallelRound final : public DraftRound {
   public:
    ParallelRound(const ParallelEagle& drafter, Scratch& scratch,
                  std::span<const DraftSequence> sequences)
        : drafter_(drafter), scratch_(scratch), sequences_(sequences), rows_(sequences) {}

    std::vector<std::span<const float>> expand(std::span<const NodeRef> nodes) override {
      if (logits_.data == nullptr) logits_ = drafter_.run(scratch_, sequences_);
      return score_rows(logits_, rows_.of(nodes));
    }

    Matrix scores_by_depth() const override { return logits_; }

   private:
    const ParallelEagle& drafter_;
    Scratch& scratch_;
    std::span<const DraftSequence> sequences_;
    DepthRows rows_;
    Matrix logits_;
  };

  Matrix run(Scratch& scratch, std::span<const DraftSequence> sequences) const {
    const Matrix features = scratch.take(1, parts().fuser.feature_width());
    scratch.gather(std::array{mask_features_.data()}, features);
    const Matrix mask_state = states_of(scratch, features);

    Step step;
    std::vector<const float*> sources;
    for (const DraftSequence& sequence : sequences) {
      sources.push_back(add_root(step, sequence));
      for (int i = 1; i < sequence.depth; ++i) {
        step.add_draft(*sequence.state, sequence.state->end_slot() - 1, mask_token_);
        sources.push_back(mask_state.data);
      }
    }
    const Pass pass(scratch, step);
    const Matrix states = pass.take(mask_state.cols);
    scratch.gather(sources, states);
    return draft(pass, states, RowKind::kRoots).logits;
  }

  Token mask_token_;
  FloatsHandle mask_features_;
};

}  // namespace

std::unique_ptr<Drafter> build_eagle3(const Pairing& pairing) {
  const std::optional<Eagle3Description> description = describe_eagle3(pairing);
  if (!description) return nullptr;
  const Binder& binder = pairing.binder;
  const StackSettings& stack = description->stack;
  const bool parallel = description->target.mask_token.has_value();
  const Fit fit = fit_target(pairing, description->target, "fc");
  Eagle3Parts parts{DraftTables(pairing, binder.config(), stack.width, fit, description->tables),
                    Fuser(pairing, *description, fit),
                    RmsNorm(binder, "norm", stack.width, stack.norm), description->norm_output};

  ChainParts chain{
      .needs = {.method = "eagle3",
                .dialect = description->dialect,
                .kind = parallel ? "P-EAGLE" : "EAGLE-3",
                .taps = fit.taps,
                .borrowed = parts.tables.borrowed(),
                .draft_tokens = description->draft_tokens,
                .trained_depth =
                    std::min(description->trained_depth.value_or(kMaxDraftDepth), kMaxDraftDepth),
                .parallel = parallel},
      .layout = StateLayout(pairing.target.layout().cache_type()),
      .state_width = stack.width};
  bind_eagle_layers(
      binder, stack,
      {std::make_unique<PairedResidual>(layer_binder(binder, 0), *description, parts.tables),
       2 * stack.width},
      chain);
  if (!parallel) return std::make_unique<Eagle3>(std::move(chain), std::move(parts));
  return std::make_unique<ParallelEagle>(
      std::move(chain), std::move(parts), fit.mask_token,
      binder.floats("mask_hidden", {width_beside_fuser(binder, fit)},
                    {.dummy = 1, .any_shape = true}));
}

}  // namespace outrider
