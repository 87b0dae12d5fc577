#pragma once

#include <optional>
#include <string>

#include "text/bpe/tokenizer_config.h"
#include "text/bpe/tokenizer_file.h"

namespace outrider::bpe {

// The tokenizer.json that a vocab.json and a merges.txt stand for. They do not say how text is
// split, so the config's tokenizer_class must; if that is unknown, this warns and gives nothing.
std::optional<TokenizerFile> read_vocabulary_files(const std::string& vocabulary_path,
                                                   const std::string& merges_path,
                                                   const TokenizerConfig& config);

}  // namespace outrider::bpe
