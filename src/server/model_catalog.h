#pragma once

#include <ctime>
#include <string>

#include "base/json_fwd.h"
#include "request/served_model.h"
#include "server/options.h"

namespace outrider {

// Both APIs have /v1/models. Anthropic's types need more fields.
enum class ModelDialect : bool { kOpenAi, kAnthropic };

// The names under which the model is served. What it is given outlives it.
class ModelCatalog {
 public:
  ModelCatalog(const ServedModel& model, const ServerOptions& options)
      : model_(model), options_(options) {}

  // Throws the 404 for a name that is not served.
  void require(const std::string& name) const;

  Json describe(const std::string& name, ModelDialect dialect) const;
  Json list(ModelDialect dialect) const;

 private:
  const ServedModel& model_;
  const ServerOptions& options_;
  const std::time_t started_ = std::time(nullptr);
};

}  // namespace outrider
