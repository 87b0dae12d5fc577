#include "drafters/mtp/repeated.h"

#include "drafters/files/readings.h"
#include "drafters/mtp/predictor_ends.h"

namespace outrider {
namespace {

class RepeatedDrafter final : public ChainedDrafter {
 public:
  RepeatedDrafter(ChainParts parts, PredictorEnds ends, const MtpDescription& habits,
                  bool hands_on_normed)
      : ChainedDrafter(std::move(parts)),
        ends_(std::move(ends)),
        blank_position_(habits.blanks_first_embedding ? 1 : -1),
        selection_width_(habits.shared_selection_width),
        hands_on_normed_(hands_on_normed) {}

 private:
  Matrix layer_input(const Pass& pass, Matrix states) const override {
    return ends_.join(pass, states.columns(0, ends_.width()), blank_position_);
  }

  Drafted draft(const Pass& pass, Matrix states, RowKind kind) const override {
    const int width = ends_.width();
    // A row hands its selection to its children after its state, so drafts find theirs in place.
    const bool is_draft = kind == RowKind::kDrafts;
    const Matrix handed = is_draft ? states : pass.take(width + selection_width_);
    const Indices selection{reinterpret_cast<std::int32_t*>(handed.data + width), handed.rows,
                            selection_width_, handed.stride};
    const Matrix output =
        run_layers(pass.sharing({selection, is_draft && selection_width_ > 0}), states);
    if (hands_on_normed_) ends_.norm_output(pass.backend(), output);
    pass.backend().assign(handed.columns(0, width), output);
    if (!hands_on_normed_) ends_.norm_output(pass.backend(), output);
    return {ends_.logits(pass.scratch(), output), handed};
  }

  PredictorEnds ends_;
  int blank_position_;
  int selection_width_;
  bool hands_on_normed_;
};

}  // namespace

std::unique_ptr<Drafter> make_repeated_drafter(const Pairing& pairing, ChainParts parts,
                                               Predictor predictor, const MtpDescription& habits) {
  PredictorEnds ends(pairing, predictor);
  parts.needs.taps = {choose_final_tap(pairing, true)};
  parts.needs.borrowed = ends.borrowed();
  parts.layers = std::move(predictor.layers);
  parts.state_width = ends.width();
  parts.inherited_width = habits.shared_selection_width;
  return std::make_unique<RepeatedDrafter>(
      std::move(parts), std::move(ends), habits,
      pairing.choices.choose_either(&Reading::norm_output, true));
}

}  // namespace outrider
