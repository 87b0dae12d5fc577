#pragma once

#include <string>
#include <vector>

#include "pairing/drafter.h"

namespace outrider {

// What comes before and after a predictor's layers.
class PredictorEnds {
 public:
  // Borrows from the target whichever table the predictor lacks.
  PredictorEnds(const Pairing& pairing, const Predictor& predictor);

  const std::vector<std::string>& borrowed() const { return borrowed_; }
  int width() const { return join_.rows(); }

  // The layers' input, from the pass's tokens and a state for each. Rows at `blank_position` read
  // zeros in place of their token.
  Matrix join(const Pass& pass, Matrix states, int blank_position = -1) const;
  void norm_output(Backend& backend, Matrix output) const;
  Matrix logits(Scratch& scratch, Matrix normed_output) const;

 private:
  MatrixHandle embedding_;
  RmsNorm embedding_norm_;
  RmsNorm state_norm_;
  Linear join_;
  RmsNorm output_norm_;
  Head head_;
  std::vector<std::string> borrowed_;
};

}  // namespace outrider
