#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "drafters/files/evidence.h"
#include "pairing/drafter.h"

// Whether a drafter was made for the target at hand.
namespace outrider {

// Boundaries, and the key or flag that gave them.
struct TapClaim {
  Config config;
  std::string_view key;  // empty if the kind of drafter fixes them
  std::vector<int> boundaries;
};

// The command line's taps if it has any, else the list under `key`, each plus `shift`.
TapClaim read_taps(const Pairing& pairing, const Config& config, std::string_view key, int shift);
// Refuses the command line's taps for a `kind` of drafter that reads only the last boundary.
void require_final_tap(const Pairing& pairing, std::string_view kind);
// Gives a claim that names no taps the usual ones, with a warning.
void guess_taps(TapClaim& claim, std::vector<int> usual);

// What a drafter's config says of its target.
struct TargetClaims {
  Claim width;
  Claim vocabulary;
  TapClaim taps;
  std::optional<Claim> mask_token;
};

// Required, though it may be 0.
Claim read_mask_token(const Config& config, std::string_view key);

// A size is kUnknownSize if the drafter and the target disagree on it.
struct Fit {
  std::vector<Tap> taps;
  int width;          // the target's
  int feature_width;  // of the taps side by side
  int vocabulary;
  int claimed_vocabulary;
  Token mask_token;
};

// All the signs of another target make one finding. `fuser` is the matrix that reads the taps,
// whose width tells how it wants the residual streams.
Fit fit_target(const Pairing& pairing, const TargetClaims& claims, std::string_view fuser);

Linear bind_fuser(const Binder& binder, std::string_view name, int width, const Fit& fit,
                  bool biased = false);

}  // namespace outrider
