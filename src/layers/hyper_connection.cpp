#include "layers/hyper_connection.h"

namespace outrider {

HyperConnection::HyperConnection(const Binder& binder, const std::string& name,
                                 const HyperConnectionSettings& settings, RmsNorm before)
    : settings_(settings), before_(before) {
  const int all_streams = settings.streams * settings.width;
  const int weights = settings.streams * (2 + settings.streams);
  stream_norm_ = RmsNorm::unweighted(all_streams, settings.norm_epsilon);
  weigher_ = Linear(binder.take(
      binder.module({.name = name + "_fn", .rows = weights, .cols = all_streams, .bare = true}),
      Use::kPrecise));
  base_ = binder.floats(name + "_base", {weights});
  scale_ = binder.floats(name + "_scale", {3}, {.dummy = 1});
}

Residual::Entry HyperConnection::read(const Pass& pass, Matrix stream) const {
  Backend& backend = pass.backend();
  const Entry entry{pass.take(settings_.width), pass.take(weigher_.rows())};
  const Scratch::Scope scope(pass.scratch());
  weigher_.apply(backend, stream_norm_.apply(pass.scratch(), stream), {entry.saved});
  backend.weigh_streams(
      {settings_.streams, settings_.iterations, settings_.epsilon, scale_.data(), base_.data()},
      entry.saved);
  backend.read_streams(stream, entry.saved, entry.input);
  before_.apply(backend, entry.input, entry.input);
  return entry;
}

void HyperConnection::update(const Pass& pass, Matrix stream, const Entry& entry,
                             const Sublayer& sublayer, PendingNorm& /*next*/) const {
  const Matrix result = pass.take(settings_.width);
  sublayer.forward(pass, entry.input, {result});
  pass.backend().write_streams(stream, entry.saved, result);
}

}  // namespace outrider
