#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace outrider::bpe {

// What Mistral's tekken.json holds.
struct Tekken {
  std::shared_ptr<const Tokenizer> tokenizer;  // text never gives one of its special tokens
  int version = 0;                             // of the prompt format: 15 for "v15"
  std::vector<std::string> reasoning_efforts;
  std::optional<std::string> default_reasoning_effort;
};

Tekken load_tekken(const std::string& path);

}  // namespace outrider::bpe
