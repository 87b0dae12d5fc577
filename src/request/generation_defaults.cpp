#include "request/generation_defaults.h"

#include <algorithm>
#include <cfloat>

#include "text/field.h"

namespace outrider {

GenerationDefaults GenerationDefaults::overridden_by(const Field& object) const {
  constexpr float kLeastTemperature = 0.01F;  // above 0
  GenerationDefaults result = *this;
  const auto set = [](auto& setting, const auto& value) { setting = value.value_or(setting); };

  float& temperature = result.sampling.temperature;
  set(temperature, object["temperature"].number(0, 2));
  if (temperature > 0) temperature = std::max(temperature, kLeastTemperature);

  Truncation& truncation = result.sampling.truncation;
  set(truncation.top_p, object["top_p"].positive_number(1));
  set(truncation.min_p, object["min_p"].number(0, 1));
  set(truncation.top_k, object["top_k"].integer(-1));
  truncation.top_k = std::max(truncation.top_k, 0);

  set(result.sampling.presence_penalty, object["presence_penalty"].number(-2, 2));
  set(result.sampling.frequency_penalty, object["frequency_penalty"].number(-2, 2));
  set(result.sampling.repetition_penalty, object["repetition_penalty"].positive_number(FLT_MAX));
  set(result.skip_special_tokens, object["skip_special_tokens"].boolean());
  return result;
}

}  // namespace outrider
