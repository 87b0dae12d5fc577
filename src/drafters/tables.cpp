#include "drafters/tables.h"

#include <fmt/core.h>

#include "layers/sharing.h"

namespace outrider {
namespace {

constexpr std::string_view kChoicesKey = "draft_vocab_size";

int read_choices(const Binder& binder, const Config& config, const Fit& fit) {
  const int stated = config.size(kChoicesKey, fit.claimed_vocabulary);
  const int claimed = stated == fit.claimed_vocabulary ? fit.vocabulary : stated;
  if (fit.vocabulary != kUnknownSize && claimed > fit.vocabulary) {
    config.error(
        kChoicesKey,
        fmt::format("expected at most the target's {} tokens, found {}", fit.vocabulary, claimed),
        "restore the published value");
    return kUnknownSize;
  }
  const bool shows_choices =
      binder.stores("lm_head") || binder.stores("d2t") || binder.stores("t2d");
  if (claimed != kUnknownSize && claimed < fit.vocabulary && !shows_choices &&
      !confirm_part(config, kChoicesKey, true, binder, "d2t")) {
    return kUnknownSize;
  }
  return confirm_size({config, kChoicesKey, claimed}, stored_extent(binder, "lm_head", 0),
                      stored_extent(binder, "d2t", 0));
}

// `obstacle` says why the target's table cannot serve, if it cannot.
bool has_own(const Binder& binder, std::string_view name, bool usual, const std::string& obstacle) {
  if (binder.is_dummy()) return usual || !obstacle.empty();
  if (binder.stores(name)) return true;
  const std::string tensor = std::string(name) + ".weight";
  if (!obstacle.empty() && !binder.checkpoint().is_lost(tensor)) {
    binder.fault(tensor, "it is missing, and the target's cannot stand in for it: " + obstacle,
                 "download the drafter again, or export it with this tensor");
  }
  return false;
}

}  // namespace

DraftTables::DraftTables(const Pairing& pairing, const Config& config, int width, const Fit& fit,
                         StoredTables usual)
    : vocabulary_(pairing.target.parts().vocabulary),
      choices_(read_choices(pairing.binder, config, fit)),
      reduced_(choices_ != kUnknownSize && choices_ < vocabulary_) {
  const Binder& binder = pairing.binder;
  const TargetParts& target = pairing.target.parts();
  std::string obstacle;
  if (width != kUnknownSize && fit.width != kUnknownSize && width != fit.width) {
    obstacle = fmt::format("the drafter's width is {}, and the target's {}", width, fit.width);
  }
  if (has_own(binder, "embed_tokens", usual.embedding, obstacle)) {
    embedding_ = binder.table("embed_tokens", fit.vocabulary, width, Use::kLookup);
  } else {
    embedding_ = target.embedding;
    borrowed_.emplace_back("embedding");
  }

  if (reduced_) obstacle = fmt::format("the drafter has {} of {} tokens", choices_, vocabulary_);
  if (has_own(binder, "lm_head", usual.head, obstacle)) {
    head_ = pairing.head(binder.table("lm_head", choices_, width, Use::kHead));
  } else {
    head_ = pairing.head(target.head);
    borrowed_.emplace_back("head");
  }

  if (reduced_ || binder.stores("d2t")) {
    target_tokens_ = binder.token_offsets("d2t", choices_, vocabulary_);
  }
  binder.skip("t2d");
}

void DraftTables::embed(const Pass& pass, Matrix out) const {
  outrider::embed(pass, embedding_, out);
}

Matrix DraftTables::choice_logits(Scratch& scratch, Matrix hidden) const {
  return head_.apply(scratch, hidden);
}

Matrix DraftTables::by_target_token(Scratch& scratch, Matrix choice_logits) const {
  if (!target_tokens_) return choice_logits;
  const Matrix logits = scratch.take(choice_logits.rows, vocabulary_);
  scratch.backend().spread(choice_logits, target_tokens_.data(), logits);
  return logits;
}

}  // namespace outrider
