#pragma once

#include <string>

#include "layers/layer.h"

namespace outrider {

struct HyperConnectionSettings {
  int width;  // of one stream
  int streams;
  int iterations;
  float epsilon;
  float norm_epsilon;
};

// A residual of several streams. Each token computes how the sublayer reads them, how its result
// is shared among them and how they mix, from the tensors {name}_fn, _base and _scale.
class HyperConnection final : public Residual {
 public:
  HyperConnection(const Binder& binder, const std::string& name,
                  const HyperConnectionSettings& settings, RmsNorm before);

  Entry read(const Pass& pass, Matrix stream) const override;
  void update(const Pass& pass, Matrix stream, const Entry& entry, const Sublayer& sublayer,
              PendingNorm& next) const override;

 private:
  HyperConnectionSettings settings_;
  RmsNorm stream_norm_;
  Linear weigher_;
  FloatsHandle base_;
  FloatsHandle scale_;
  RmsNorm before_;
};

}  // namespace outrider
