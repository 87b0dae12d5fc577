#pragma once

#include <nlohmann/json_fwd.hpp>

namespace outrider {

// Keeps the order of keys, as prompts must. Looking a key up is linear in the object's size.
using Json = nlohmann::ordered_json;

// Sorts its keys. For objects with very many: vocabularies and tensor indexes.
using SortedJson = nlohmann::json;

}  // namespace outrider
