#pragma once

#include <span>
#include <string>
#include <vector>

#include "drafters/files/fit.h"
#include "pairing/drafter.h"

namespace outrider {

// Which tables a dialect usually stores. It matters only to dummy weights, which cannot tell.
struct StoredTables {
  bool embedding = false;
  bool head = false;
};

// A drafter's embedding and head: its own where they are stored, else the target's bare matrices.
// The head may choose among fewer tokens than the target has.
class DraftTables {
 public:
  // `config` holds draft_vocab_size.
  DraftTables(const Pairing& pairing, const Config& config, int width, const Fit& fit,
              StoredTables usual);

  const std::vector<std::string>& borrowed() const { return borrowed_; }
  int choices() const { return choices_; }
  bool is_reduced() const { return reduced_; }

  void embed(const Pass& pass, Matrix out) const;
  Matrix choice_logits(Scratch& scratch, Matrix hidden) const;
  Matrix by_target_token(Scratch& scratch, Matrix choice_logits) const;
  Matrix logits(Scratch& scratch, Matrix hidden) const {
    return by_target_token(scratch, choice_logits(scratch, hidden));
  }

 private:
  int vocabulary_;
  int choices_;
  bool reduced_;
  MatrixHandle embedding_;
  Head head_;
  TokensHandle target_tokens_;  // of the choices
  std::vector<std::string> borrowed_;
};

}  // namespace outrider
