#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"

namespace outrider {

class Field;

// What a request gets for the fields that it leaves out.
struct GenerationDefaults {
  Sampling sampling{.temperature = 1};
  float sampled_temperature = 1;  // what `do_sample: true` brings back
  bool skip_special_tokens = true;
  std::optional<int> max_tokens;
  std::optional<int> max_tokens_cap;  // binds requests that give their own, too
  int min_tokens = 0;
  // These add to a request's own.
  std::vector<std::string> stop_strings;
  std::vector<Token> suppressed_tokens;
  std::vector<std::vector<Token>> bad_words;

  // These defaults under whichever of them `object` sets: the temperature, truncation, penalties
  // and skip_special_tokens, which generation configs and requests spell alike.
  GenerationDefaults overridden_by(const Field& object) const;

  // The same, with the keys that only a generation config has.
  GenerationDefaults configured_by(const Field& config, int vocabulary_size,
                                   bool caps_length) const;
};

}  // namespace outrider
