#include "layers/pass.h"

namespace outrider {

Pass::Pass(Scratch& scratch, const Step& step, DraftLog* log)
    : scratch_(scratch),
      step_(step),
      log_(log),
      view_{scratch.stage(step.rows()), scratch.stage(step.sequences()),
            scratch.stage(step.paths())},
      tokens_(scratch.stage(step.tokens())) {
  for (const auto& table : step.page_tables()) page_tables_.push_back(scratch.stage(table).data());
}

Pass Pass::sharing(SharedSelection selection) const {
  Pass result = *this;
  result.shared_selection_ = selection;
  return result;
}

}  // namespace outrider
