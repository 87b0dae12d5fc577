#pragma once

#include <memory>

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
  virtual void update(const Pass& pass, Matrix stream, const Entry& entry,
                      const Sublayer& sublayer) const = 0;
};

// x += after(sublayer(before(x))). Either norm may be absent.
class NormedResidual final : public Residual {
 public:
  explicit NormedResidual(RmsNorm before, RmsNorm after = {}) : before_(before), after_(after) {}

  Entry read(const Pass& pass, Matrix stream) const override;
  void update(const Pass& pass, Matrix stream, const Entry& entry,
              const Sublayer& sublayer) const override;

 private:
  RmsNorm before_;
  RmsNorm after_;
};

struct Layer {
  std::unique_ptr<Residual> mixer_residual;
  std::unique_ptr<Mixer> mixer;
  std::unique_ptr<Residual> feed_forward_residual;
  std::unique_ptr<Sublayer> feed_forward;

  void forward(const Pass& pass, Matrix stream) const;
  // For a last layer whose result nobody reads.
  void store(const Pass& pass, Matrix stream) const;
};

// The usual layer, with `input_layernorm` and `post_attention_layernorm` before its two parts.
Layer pre_norm_layer(const Binder& binder, int width, NormStyle style, std::unique_ptr<Mixer> mixer,
                     std::unique_ptr<Sublayer> feed_forward);

}  // namespace outrider
