#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/binder.h"
#include "checkpoint/config.h"
#include "ops/arguments.h"

namespace outrider {

struct RopeSettings {
  enum class Scaling : std::uint8_t { kNone, kLinear, kLlama3, kYarn };

  double theta = 10000;
  double fraction = 1;  // of each head that turns
  Scaling scaling = Scaling::kNone;
  double factor = 1;
  double original_context = 1;
  double low_frequency_factor = 1;  // llama3
  double high_frequency_factor = 4;
  double beta_fast = 32;  // yarn
  double beta_slow = 1;
  bool truncate = true;
  double amplitude = 1;
};

// Far wider than any published model's. Beyond them, angles or scores are zero, infinite or noise.
constexpr Config::Range kRopeBases{2, 1e15};
constexpr Config::Range kRopeFractions{0.01, 1};
constexpr Config::Range kRopeFactors{1, 1e5};
constexpr Config::Range kRopeContexts{2, 1e9};
constexpr Config::Range kRopeTurns{1e-3, 1e5};  // of a pair in the original context

struct RopeDefaults {
  std::optional<double> theta = 10000;  // unset: the config must give it
  double fraction = 1;
};

// `rope_scaling` unless it is empty, else `rope_parameters`. It alone gives the scaling.
Config rope_section(const Config& config);
// Reads that object; where it is silent, the flat keys and then `rope_parameters`.
RopeSettings read_rope(const Config& config, RopeDefaults defaults = {});
// Reads only the scaling, from the object that holds it.
void read_rope_scaling(const Config& scaling, const Config& model, RopeSettings& settings);

// Where the turning values lie in each head.
struct RopePlacement {
  int head_width;
  int first_column = 0;
  bool adjacent = false;
};

// A default one turns nothing.
class Rope {
 public:
  Rope() = default;
  // Turns settings.fraction of `width` values.
  Rope(const Binder& binder, const RopeSettings& settings, int width, int first_position);

  Rotary rotary(RopePlacement placement) const;

 private:
  FloatsHandle frequencies_;
  int pairs_ = 0;
  float amplitude_ = 1;
  int first_position_ = 0;
};

}  // namespace outrider
