#include "drafters/mtp/predictor_ends.h"

#include "layers/sharing.h"

namespace outrider {

PredictorEnds::PredictorEnds(const Pairing& pairing, const Predictor& predictor)
    : embedding_(predictor.embedding ? predictor.embedding : pairing.target.parts().embedding),
      embedding_norm_(predictor.embedding_norm),
      state_norm_(predictor.state_norm),
      join_(predictor.join),
      output_norm_(predictor.output_norm),
      head_(pairing.head(predictor.head ? predictor.head : pairing.target.parts().head)) {
  if (!predictor.embedding) borrowed_.emplace_back("embedding");
  if (!predictor.head) borrowed_.emplace_back("head");
}

Matrix PredictorEnds::join(const Pass& pass, Matrix states, int blank_position) const {
  Backend& backend = pass.backend();
  const Matrix stream = pass.take(width());
  const Scratch::Scope scope(pass.scratch());
  const Matrix joined = pass.take(2 * width());
  const Matrix embedded = joined.columns(0, width());
  embed(pass, embedding_, embedded);
  for (int r = 0; r < pass.rows(); ++r) {
    if (pass.step().rows()[r].position != blank_position) continue;
    backend.zero(embedded.row(r), sizeof(float) * width());
  }
  embedding_norm_.apply(backend, embedded, embedded);
  state_norm_.apply(backend, states, joined.columns(width(), width()));
  join_.apply(backend, joined, {stream});
  return stream;
}

void PredictorEnds::norm_output(Backend& backend, Matrix output) const {
  output_norm_.apply(backend, output, output);
}

Matrix PredictorEnds::logits(Scratch& scratch, Matrix normed_output) const {
  return head_.apply(scratch, normed_output);
}

}  // namespace outrider
