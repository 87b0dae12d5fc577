#include "drafters/block/backbone.h"

#include <algorithm>

#include "base/error.h"

namespace outrider {
namespace {

// x += conv_1(sublayer(conv_0(u))), with u the normed x. Both kernels are partly made from u.
class ConvolvedResidual final : public Residual {
 public:
  ConvolvedResidual(const Binder& binder, RmsNorm norm, int width, ConvolutionSettings settings)
      : norm_(norm),
        settings_(settings),
        base_(binder.floats("base_kernel", {kSides, settings.taps, width}, {.dummy = 0.5F})),
        projection_(binder, "kernel_projection", kSides * settings.taps * settings.groups, width) {}

  Entry read(const Pass& pass, Matrix stream) const override {
    const Matrix normed = norm_.apply(pass.scratch(), stream);
    const Matrix kernels = projection_.apply(pass.scratch(), normed);
    return {convolve(pass, 0, kernels, normed), kernels};
  }

  void update(const Pass& pass, Matrix stream, const Entry& entry, const Sublayer& sublayer,
              PendingNorm& /*next*/) const override {
    const Matrix result = pass.take(stream.cols);
    sublayer.forward(pass, entry.input, {result});
    pass.backend().add(stream, convolve(pass, 1, entry.saved, result), 1);
  }

 private:
  static constexpr int kSides = 2;

  Matrix convolve(const Pass& pass, int side, Matrix kernels, Matrix in) const {
    const Matrix out = pass.take(in.cols);
    const int columns = kernels.cols / kSides;
    const BlockConvolution convolution{base_.data() + side * settings_.taps * in.cols,
                                       settings_.taps, in.cols / settings_.groups};
    pass.backend().convolve_block(pass.view(), convolution,
                                  kernels.columns(side * columns, columns), in, out);
    return out;
  }

  RmsNorm norm_;
  ConvolutionSettings settings_;
  FloatsHandle base_;
  Linear projection_;
};

Layer bind_layer(const Blueprint& layer, const BlockDescription& description, int index) {
  const StackSettings& stack = description.stack;
  const auto residual = [&](std::string_view norm_name,
                            std::string_view convolution_name) -> std::unique_ptr<Residual> {
    const RmsNorm norm(layer.binder, norm_name, stack.width, stack.norm);
    if (!description.convolution) return std::make_unique<NormedResidual>(norm);
    return std::make_unique<ConvolvedResidual>(layer.binder.under(convolution_name), norm,
                                               stack.width, *description.convolution);
  };
  AttentionSettings attention = stack.attention;
  attention.window = stack.windows[index];
  attention.sees_block = !description.is_causal(index);
  return {residual("input_layernorm", "attention_conv"),
          std::make_unique<GroupedAttention>(layer.under("self_attn"), attention),
          residual("post_attention_layernorm", "mlp_conv"),
          std::make_unique<Mlp>(layer.binder.under("mlp"), stack.mlp)};
}

}  // namespace

Backbone::Backbone(const Pairing& pairing, const BlockDescription& description, const Fit& fit,
                   StateLayout& layout)
    : fuser_(bind_fuser(pairing.binder, description.fuser, description.stack.width, fit)),
      fuser_norm_(pairing.binder, description.fuser_norm, description.stack.width,
                  description.stack.norm),
      norm_(pairing.binder, "norm", description.stack.width, description.stack.norm),
      mask_token_(fit.mask_token),
      embedding_scale_(description.embedding_scale),
      first_draft_row_(description.drafts_from_anchor ? 0 : 1) {
  for (int i = 0; i < description.stack.depth(); ++i) {
    layers_.push_back(bind_layer({layer_binder(pairing.binder, i), &layout}, description, i));
    // Rows that see later rows draft best in the block that they were trained in.
    if (!description.is_causal(i) && !pairing.exact) least_drafts_ = description.trained_drafts;
  }
}

int Backbone::block_rows(int depth) const {
  return first_draft_row_ + std::max(depth, least_drafts_);
}

void Backbone::store_context(const Pass& pass, Matrix features) const {
  const Matrix context = fuser_.apply(pass.scratch(), features);
  fuser_norm_.apply(pass.backend(), context, context);
  for (const Layer& layer : layers_) {
    const Scratch::Scope scope(pass.scratch());
    layer.mixer->store(pass, context);
  }
}

Matrix Backbone::run(Scratch& scratch, std::span<const DraftSequence> sequences,
                     const DraftTables& tables) const {
  Step step;
  std::vector<int> draft_rows;
  for (const DraftSequence& sequence : sequences) {
    SequenceState& state = *sequence.state;
    OUTRIDER_ASSERT(state.length() + 1 == std::ssize(sequence.tokens));
    state.drop_tail();
    for (int i = 0; i < sequence.depth; ++i)
      draft_rows.push_back(step.size() + first_draft_row_ + i);
    for (int i = 0; i < block_rows(sequence.depth); ++i) {
      step.add_draft(state, state.end_slot() - 1, i == 0 ? sequence.tokens.back() : mask_token_);
    }
  }

  const Pass pass(scratch, step);
  const Matrix stream = pass.take(fuser_.rows());
  tables.embed(pass, stream);
  if (embedding_scale_ != 1) pass.backend().scale(stream, embedding_scale_, 0);
  forward_layers(pass, layers_, stream);
  const Matrix hidden = scratch.gather(stream, draft_rows);
  norm_.apply(pass.backend(), hidden, hidden);
  return hidden;
}

}  // namespace outrider
