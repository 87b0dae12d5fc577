#include "layers/delta_net.h"

namespace outrider {

DeltaNet::DeltaNet(const Blueprint& blueprint, const DeltaNetSettings& settings)
    : settings_(settings),
      state_offset_(blueprint.state->add_recurrent(static_cast<std::size_t>(settings.value_heads) *
                                                   settings.key_width * settings.value_width)) {
  if (settings.channel_decay_bound) {
    bind_kda(blueprint);
  } else {
    bind_gated_delta_net(blueprint);
  }
  a_log_ = blueprint.binder.floats("A_log", {settings.value_heads}, {.any_shape = true});
  decay_bias_ = blueprint.binder.floats("dt_bias", {decay_.outer.rows()});
}

void DeltaNet::bind_gated_delta_net(const Blueprint& blueprint) {
  const Binder& binder = blueprint.binder;
  const int hidden = settings_.hidden;
  const int keys = settings_.key_heads * settings_.key_width;
  const int values = settings_.value_heads * settings_.value_width;
  add_convolved(blueprint, "in_proj_qkv", "conv1d", sum_of_sizes(2 * keys, values));
  decay_.outer = Linear(binder, "in_proj_a", settings_.value_heads, hidden, false, Use::kPrecise);
  beta_ = Linear(binder, "in_proj_b", settings_.value_heads, hidden, false, Use::kPrecise);
  gate_.outer = Linear(binder, "in_proj_z", values, hidden);
  norm_ = RmsNorm(binder, "norm", settings_.value_width, {settings_.norm_epsilon});
  out_ = Linear(binder, "out_proj", hidden, values);
}

void DeltaNet::bind_kda(const Blueprint& blueprint) {
  const Binder& binder = blueprint.binder;
  const int hidden = settings_.hidden;
  const int rank = settings_.value_width;
  const int channels = settings_.value_heads * settings_.value_width;
  const auto factored = [&](std::string_view inner, std::string_view outer) {
    return Factored{Linear(binder, inner, rank, hidden, false, Use::kPrecise),
                    Linear(binder, outer, channels, rank, false, Use::kPrecise)};
  };
  add_convolved(blueprint, "q_proj", "q_conv1d", channels);
  add_convolved(blueprint, "k_proj", "k_conv1d", channels);
  add_convolved(blueprint, "v_proj", "v_conv1d", channels);
  decay_ = factored("f_a_proj", "f_b_proj");
  beta_ = Linear(binder, "b_proj", settings_.value_heads, hidden, false, Use::kPrecise);
  gate_ = factored("g_a_proj", "g_b_proj");
  norm_ = RmsNorm(binder, "o_norm", settings_.value_width, {settings_.norm_epsilon});
  out_ = Linear(binder, "o_proj", hidden, channels);
}

void DeltaNet::add_convolved(const Blueprint& blueprint, std::string_view projection,
                             std::string_view filter, int channels) {
  const std::size_t remembered = settings_.taps == kUnknownSize ? 0 : settings_.taps - 1;
  convolved_.push_back({Linear(blueprint.binder, projection, channels, settings_.hidden),
                        blueprint.binder.under(filter).floats(
                            "weight", {channels, 1, settings_.taps}, {.dummy = 0.5F}),
                        channels_, blueprint.state->add_recurrent(remembered * channels)});
  channels_ += channels;
}

Matrix DeltaNet::project_inputs(const Pass& pass, Matrix in, Matrix gates) const {
  const int decays = decay_.outer.rows();
  const Matrix inputs = pass.take(channels_ + decays + beta_.rows());
  std::vector<Projection> projections;
  for (const Convolved& part : convolved_) {
    projections.push_back(part.projection.projection(
        in, {inputs.columns(part.first_column, part.projection.rows())}));
  }
  projections.push_back(beta_.projection(in, {inputs.columns(channels_ + decays, beta_.rows())}));
  projections.push_back(decay_.projection(pass.scratch(), in, inputs.columns(channels_, decays)));
  if (gates.cols > 0) projections.push_back(gate_.projection(pass.scratch(), in, gates));
  pass.backend().linear(projections);
  if (pass.log() != nullptr) pass.log()->record(*this, inputs);
  return inputs;
}

Matrix DeltaNet::advance(const Pass& pass, Matrix inputs) const {
  for (const Convolved& part : convolved_) {
    const Matrix columns = inputs.columns(part.first_column, part.projection.rows());
    pass.backend().convolve(pass.view(), {part.filter.data(), settings_.taps, part.state_offset},
                            columns, columns);
  }
  const DeltaRule rule{.key_heads = settings_.key_heads,
                       .value_heads = settings_.value_heads,
                       .key_width = settings_.key_width,
                       .value_width = settings_.value_width,
                       .a_log = a_log_.data(),
                       .decay_bias = decay_bias_.data(),
                       .decay_per_channel = settings_.channel_decay_bound.has_value(),
                       .lower_bound = settings_.channel_decay_bound.value_or(0),
                       .state_offset = state_offset_};
  const int decays = decay_.outer.rows();
  const Matrix recalled = pass.take(out_.cols());
  pass.backend().delta_rule(pass.view(), rule, inputs.columns(0, channels_),
                            inputs.columns(channels_, decays),
                            inputs.columns(channels_ + decays, beta_.rows()), recalled);
  return recalled;
}

void DeltaNet::forward(const Pass& pass, Matrix in, Output out) const {
  const Matrix gates = pass.take(out_.cols());
  const Matrix recalled = advance(pass, project_inputs(pass, in, gates));
  norm_.apply(pass.backend(), recalled, recalled);
  pass.backend().multiply(recalled, gates, settings_.output_gate);
  out_.apply(pass.backend(), recalled, out);
}

void DeltaNet::store(const Pass& pass, Matrix in) const {
  advance(pass, project_inputs(pass, in, {}));
}

void DeltaNet::replay(const Pass& pass, Matrix inputs) const { advance(pass, inputs); }

}  // namespace outrider
