#include "layers/layer.h"

namespace outrider {
namespace {

// Runs sublayers one after another. Each one's norm is offered to the one before it, whose last op
// can then take it along.
class Relay {
 public:
  Relay(const Pass& pass, Matrix stream) : pass_(pass), stream_(stream) {}

  // `next_norm` is the sole norm of the residual that comes next, or absent.
  void run(const Residual& residual, const Sublayer& sublayer, const RmsNorm& next_norm) {
    PendingNorm next;
    if (next_norm) {
      if (normed_.cols == 0) normed_ = pass_.take(stream_.cols);
      next = Normalization{stream_, next_norm.settings(), normed_};
    }
    const Scratch::Scope scope(pass_.scratch());
    const Residual::Entry entry =
        is_normed_ ? Residual::Entry{normed_} : residual.read(pass_, stream_);
    is_normed_ = next.has_value();
    residual.update(pass_, stream_, entry, sublayer, next);
    if (next) pass_.backend().norm(*next);
  }

 private:
  const Pass& pass_;
  Matrix stream_;
  Matrix normed_;
  bool is_normed_ = false;  // `normed_` holds the next sublayer's input
};

}  // namespace

Residual::Entry NormedResidual::read(const Pass& pass, Matrix stream) const {
  const Matrix input = pass.take(stream.cols);
  before_.apply(pass.backend(), stream, input);
  return {input};
}

void NormedResidual::update(const Pass& pass, Matrix stream, const Entry& entry,
                            const Sublayer& sublayer, PendingNorm& next) const {
  if (!after_) return sublayer.forward(pass, entry.input, {stream, true, &next});
  const Matrix result = pass.take(stream.cols);
  if (next) {
    next->addend = result;
    next->addend_norm = after_.settings();
    return sublayer.forward(pass, entry.input, {result, false, &next});
  }
  sublayer.forward(pass, entry.input, {result});
  after_.apply(pass.backend(), result, result);
  pass.backend().add(stream, result, 1);
}

void forward_layers(const Pass& pass, std::span<const Layer> layers, Matrix stream,
                    FunctionRef<void(int done)> after_layer) {
  const Scratch::Scope scope(pass.scratch());
  Relay relay(pass, stream);
  for (int i = 0; i < std::ssize(layers); ++i) {
    const Layer& layer = layers[i];
    const bool is_last = i + 1 == std::ssize(layers);
    relay.run(*layer.mixer_residual, *layer.mixer, layer.feed_forward_residual->sole_norm());
    relay.run(*layer.feed_forward_residual, *layer.feed_forward,
              is_last ? RmsNorm() : layers[i + 1].mixer_residual->sole_norm());
    after_layer(i + 1);
  }
}

void Layer::store(const Pass& pass, Matrix stream) const {
  const Scratch::Scope scope(pass.scratch());
  mixer->store(pass, mixer_residual->read(pass, stream).input);
}

Layer pre_norm_layer(const Binder& binder, int width, NormStyle style, std::unique_ptr<Mixer> mixer,
                     std::unique_ptr<Sublayer> feed_forward) {
  return {
      std::make_unique<NormedResidual>(RmsNorm(binder, "input_layernorm", width, style)),
      std::move(mixer),
      std::make_unique<NormedResidual>(RmsNorm(binder, "post_attention_layernorm", width, style)),
      std::move(feed_forward)};
}

}  // namespace outrider
