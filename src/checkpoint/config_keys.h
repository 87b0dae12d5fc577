#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// What is known of config keys apart from the code that reads them.
namespace outrider {

enum class KeyEffect : std::uint8_t {
  kInert,    // no value of it changes anything
  kNone,     // the model already does what it asks, or other code reads it
  kChanges,  // it asks for a computation, so ignoring it gives wrong results
  kUnknown,
};

constexpr std::string_view kDrafterFamily = "drafter";  // stands for every kind

// Of a key that the builder of `family` has not read.
KeyEffect effect_of_unread_key(std::string_view family, const std::string& key, const Json& value);

// Whether the libraries that write configs take a null under this key, or in its list, for
// "not set".
bool may_be_null(std::string_view key);

}  // namespace outrider
