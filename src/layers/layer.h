#pragma once

#include <memory>
#include <span>

#include "base/function_ref.h"
#include "checkpoint/binder.h"
#include "layers/linear.h"
#include "layers/norm.h"
#include "layers/pass.h"
#include "state/layout.h"

namespace outrider {

// Where a layer under construction asks for its weights and declares its state.
struct Blueprint {
  Binder binder;
  StateLayout* state;
  int first_position = 0;  // of its caches: see CacheShape

  Blueprint under(std::string_view name) const {
    return {binder.under(name), state, first_position};
  }
  Blueprint under(std::string_view name, int index) const {
    return {binder.under(name, index), state, first_position};
  }
};

// A mixer or a feed-forward part. Temporaries last until the caller's scratch scope ends.
class Sublayer {
 public:
  virtual ~Sublayer() = default;
  virtual void forward(const Pass& pass, Matrix in, Destination out) const = 0;
};

class Mixer : public Sublayer {
 public:
  // Leaves in the state what forward() would, without computing a result.
  virtual void store(const Pass& pass, Matrix in) const = 0;
};

// How a sublayer reads the residual stream, and how its result goes back.
class Residual {
 public:
  struct Entry {
    Matrix input;
    Matrix saved;  // whatever update() needs of the reading
  };

  virtual ~Residual() = default;
  virtual Entry read(const Pass& pass, Matrix stream) const = 0;
  // The norm that read() applies, if it does nothing else.
  virtual RmsNorm sole_norm() const { return {}; }
  // `next`, if any, is a norm of the updated stream, which the caller runs if it is left pending.
  // It may be given an addend, which must then last until the caller's scratch scope ends.
  virtual void update(const Pass& pass, Matrix stream, const Entry& entry, const Sublayer& sublayer,
                      PendingNorm& next) const = 0;
};

// x += after(sublayer(before(x))). Either norm may be absent.
class NormedResidual final : public Residual {
 public:
  explicit NormedResidual(RmsNorm before, RmsNorm after = {}) : before_(before), after_(after) {}

  Entry read(const Pass& pass, Matrix stream) const override;
  RmsNorm sole_norm() const override { return before_; }
  void update(const Pass& pass, Matrix stream, const Entry& entry, const Sublayer& sublayer,
              PendingNorm& next) const override;

 private:
  RmsNorm before_;
  RmsNorm after_;
};

struct Layer {
  std::unique_ptr<Residual> mixer_residual;
  std::unique_ptr<Mixer> mixer;
  std::unique_ptr<Residual> feed_forward_residual;
  std::unique_ptr<Sublayer> feed_forward;

  // For a last layer whose result nobody reads.
  void store(const Pass& pass, Matrix stream) const;
};

// Takes the stream through the layers in turn, and tells `after_layer` how many are done.
void forward_layers(
    const Pass& pass, std::span<const Layer> layers, Matrix stream,
    FunctionRef<void(int done)> after_layer = [](int) {});

// The usual layer, with `input_layernorm` and `post_attention_layernorm` before its two parts.
Layer pre_norm_layer(const Binder& binder, int width, NormStyle style, std::unique_ptr<Mixer> mixer,
                     std::unique_ptr<Sublayer> feed_forward);

}  // namespace outrider
