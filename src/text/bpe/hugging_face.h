#pragma once

#include <memory>
#include <string>

#include "text/tokenizer.h"

namespace outrider::bpe {

// Reads a tokenizer.json of byte-level BPE. Other components are refused by name.
std::shared_ptr<const Tokenizer> load_hugging_face(const std::string& path);

}  // namespace outrider::bpe
