#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "base/json_fwd.h"

namespace outrider {

// A request's failure, as its client is told of it.
class ApiError : public std::runtime_error {
 public:
  ApiError(int status, const std::string& message, std::string field = "")
      : std::runtime_error(message), status_(status), field_(std::move(field)) {}

  // A body that is not a JSON object.
  static ApiError malformed(const std::string& message);

  // The exception being handled. An Error is the request's fault; the unforeseen is logged.
  static ApiError current();

  int status() const { return status_; }
  Json as_openai() const;
  Json as_anthropic() const;

 private:
  int status_;
  std::string field_;
  bool malformed_ = false;
};

}  // namespace outrider
