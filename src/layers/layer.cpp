#include "layers/layer.h"

namespace outrider {
namespace {

void run(const Pass& pass, Matrix stream, const Residual& residual, const Sublayer& sublayer) {
  const Scratch::Scope scope(pass.scratch());
  residual.update(pass, stream, residual.read(pass, stream), sublayer);
}

}  // namespace

Residual::Entry NormedResidual::read(const Pass& pass, Matrix stream) const {
  const Matrix input = pass.take(stream.cols);
  before_.apply(pass.backend(), stream, input);
  return {input};
}

void NormedResidual::update(const Pass& pass, Matrix stream, const Entry& entry,
                            const Sublayer& sublayer) const {
  if (!after_) return sublayer.forward(pass, entry.input, {stream, true});
  const Matrix result = pass.take(stream.cols);
  sublayer.forward(pass, entry.input, {result});
  after_.apply(pass.backend(), result, result);
  pass.backend().add(stream, result, 1);
}

void Layer::forward(const Pass& pass, Matrix stream) const {
  run(pass, stream, *mixer_residual, *mixer);
  run(pass, stream, *feed_forward_residual, *feed_forward);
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
