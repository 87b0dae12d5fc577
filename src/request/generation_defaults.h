#pragma once

#include <optional>

#include "engine/job.h"

namespace outrider {

class Field;

// What a request gets for the fields that it leaves out.
struct GenerationDefaults {
  Sampling sampling{.temperature = 1};
  bool skip_special_tokens = true;
  std::optional<int> max_tokens;
  std::optional<int> max_tokens_cap;  // binds requests that give their own, too

  // These defaults under whichever of them `object` sets: the temperature, truncation, penalties
  // and skip_special_tokens, which generation configs and requests spell alike.
  GenerationDefaults overridden_by(const Field& object) const;
};

}  // namespace outrider
