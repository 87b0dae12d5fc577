#pragma once

#include <optional>
#include <string>
#include <string_view>

// A tokenizer.json spells each byte as one printable character, so that a space is "Ġ".
namespace outrider::bpe {

std::string spell_bytes(std::string_view bytes);

// Nothing if `spelling` has a character outside the alphabet.
std::optional<std::string> bytes_spelt(std::string_view spelling);

}  // namespace outrider::bpe
