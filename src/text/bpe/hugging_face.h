#pragma once

#include <memory>

#include "text/bpe/tokenizer_config.h"
#include "text/tokenizer.h"

namespace outrider::bpe {

struct TokenizerFile;

// From a tokenizer.json of byte-level BPE. Other components are refused by name.
std::shared_ptr<const Tokenizer> load_hugging_face(const TokenizerFile& file,
                                                   const TokenizerConfig& config);

}  // namespace outrider::bpe
