#include "checkpoint/config_overrides.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/json.h"

namespace outrider {
namespace {

constexpr const char* kTextConfig = "text_config";

// The two names of one object, in the order in which they are read.
constexpr std::array<std::string_view, 2> kRopeSections{"rope_scaling", "rope_parameters"};
// Keys of that object which may also stand beside it, and belong to no kind of scaling.
constexpr std::array<std::string_view, 2> kRopeBasics{"rope_theta", "partial_rotary_factor"};
// Nor does Mistral's growth of queries with their position, which it holds too.
constexpr std::array<std::string_view, 2> kBoostKeys{"llama_4_scaling_beta",
                                                     "original_max_position_embeddings"};
// Keys of a whole model, which mean something else or nothing in its text_config.
constexpr std::array<std::string_view, 4> kOuterKeys{"model_type", "architectures", "auto_map",
                                                     "quantization_config"};

bool is_among(std::span<const std::string_view> keys, std::string_view key) {
  return std::ranges::count(keys, key) > 0;
}

Json parse_overrides(const CheckpointSource& source) {
  if (source.config_overrides.empty()) return Json::object();
  Json overrides = parse_json(source.config_overrides, "the value");
  if (!overrides.is_object()) fail("expected a JSON object, found {}", overrides.type_name());
  return overrides;
}

// Objects merge key by key. Anything else, null included, replaces what was there.
void merge_into(Json& old, const Json& value) {
  if (!old.is_object() || !value.is_object()) {
    old = value;
    return;
  }
  for (const auto& [key, member] : value.items()) merge_into(old[key], member);
}

Json* rope_section_of(Json& config) {
  for (const std::string_view name : kRopeSections) {
    const auto found = config.find(name);
    if (found != config.end() && found->is_object() && !found->empty()) return &*found;
  }
  return nullptr;
}

Json scaling_kind(const Json& section) {
  return section.value("rope_type", section.value("type", Json()));
}

// Another kind of scaling replaces the old kind's keys, and null asks for none. The base stays.
void override_scaling(Json& section, const Json& value) {
  const Json wanted = value.is_null() ? Json{{"rope_type", "default"}} : value;
  const Json kind = scaling_kind(wanted);
  if (!kind.is_null() && kind != scaling_kind(section)) {
    Json kept = Json::object();
    const bool has_boost = section.contains(kBoostKeys.front());
    for (const auto& [key, old] : section.items()) {
      if (is_among(kRopeBasics, key) || (has_boost && is_among(kBoostKeys, key)) ||
          old.is_object()) {
        kept[key] = old;
      }
    }
    section = std::move(kept);
  }
  merge_into(section, wanted);
}

// Sets one key of the object that describes the text model.
void override_text_key(Json& text, const std::string& key, const Json& value) {
  Json* rope = rope_section_of(text);
  if (rope != nullptr && is_among(kRopeSections, key) && (value.is_object() || value.is_null())) {
    return override_scaling(*rope, value);
  }
  if (rope != nullptr && is_among(kRopeBasics, key) && rope->contains(key)) (*rope)[key] = value;
  merge_into(text[key], value);
}

void collect_keys(const Json& object, std::set<std::string>& keys) {
  for (const auto& [key, value] : object.items()) {
    keys.insert(key);
    if (value.is_object()) collect_keys(value, keys);
  }
}

}  // namespace

void apply_overrides(const CheckpointSource& source, Json& config) {
  const Json overrides = parse_overrides(source);
  for (const auto& [key, value] : overrides.items()) {
    const bool has_text = config.contains(kTextConfig) && config[kTextConfig].is_object();
    if (!has_text) {
      override_text_key(config, key, value);
    } else if (key == kTextConfig && value.is_object()) {
      for (const auto& [inner, member] : value.items()) {
        override_text_key(config[kTextConfig], inner, member);
        // A copy at the top must not contradict it.
        if (config.contains(inner) && !is_among(kOuterKeys, inner) && inner != kTextConfig) {
          override_text_key(config, inner, member);
        }
      }
    } else {
      const bool is_outer =
          key == kTextConfig || (config.contains(key) && is_among(kOuterKeys, key));
      if (config.contains(key)) override_text_key(config, key, value);
      if (!is_outer) override_text_key(config[kTextConfig], key, value);
    }
  }
}

std::set<std::string> overridden_keys(const CheckpointSource& source) {
  std::set<std::string> keys;
  try {
    collect_keys(parse_overrides(source), keys);
  } catch (const Error&) {
    return {};  // opening the checkpoint has reported it
  }
  return keys;
}

}  // namespace outrider
