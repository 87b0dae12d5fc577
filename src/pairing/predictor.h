#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layers/layer.h"

// Drafters made of a family's own layers. The family binds them, and a drafter runs them.
namespace outrider {

// logits = head(output_norm(layers(join [embedding_norm(a token's embedding); state_norm(state)])))
struct Predictor {
  RmsNorm embedding_norm;  // these two may be absent
  RmsNorm state_norm;
  Linear join;
  std::vector<Layer> layers;
  RmsNorm output_norm;
  MatrixHandle embedding;  // where these two are absent, the target's are borrowed
  MatrixHandle head;
};

// A target's own multi-token prediction layers.
struct MtpDescription {
  enum class Wiring : std::uint8_t {
    kRepeated,   // one layer makes every draft, from its own normed output
    kStaggered,  // layer d makes draft d + 1, from the output of layer d - 1 before its norm
  };

  std::string key;                    // of the config, which declares them
  std::vector<std::string> prefixes;  // one for each layer; none if it has no MTP
  std::string witness;                // a tensor that each holds, below its prefix
  // Reports what the config lacks for them, though the target can do without it.
  void (*check_config)(const Config& root, int layers) = nullptr;
  // Binds layer `index` of `layers` below the blueprint's prefix.
  Predictor (*build)(const Blueprint& blueprint, int index, int layers) = nullptr;
  Wiring wiring = Wiring::kRepeated;
  bool blanks_first_embedding = false;  // row 0 reads zeros in place of its token
  int shared_selection_width = 0;       // if set, drafts attend to what their root selected
};

}  // namespace outrider
