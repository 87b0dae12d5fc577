#pragma once

#include <cstdint>
#include <ctime>

#include "base/json_fwd.h"
#include "request/request.h"
#include "request/served_model.h"
#include "server/http.h"
#include "server/options.h"
#include "server/replicas.h"
#include "server/request_memory.h"

namespace outrider {

// The routes, and who may use them. What it is given outlives it.
class Api final : public HttpService {
 public:
  enum class Route : std::uint8_t;

  Api(Replicas& engine, const ServedModel& model, const ServerOptions& options)
      : engine_(engine), model_(model), options_(options) {}

  std::optional<HttpResponse> screen(const HttpRequest& head) override;
  void serve(HttpRequest request, Exchange& exchange) override;
  HttpResponse refusal(const HttpRequest& head, int status, std::string message) override;

 private:
  std::optional<HttpResponse> answer_from_head(const HttpRequest& head) const;
  Json list_models() const;
  Json read_body(std::string_view text, RequestMemory::Claim& claim) const;
  Request read_generation(Route route, const Json& body) const;
  void answer_generation(Route route, const HttpRequest& head, Json body,
                         RequestMemory::Claim& claim, Exchange& exchange);
  HttpResponse with_cors(const HttpRequest& head, HttpResponse response) const;

  Replicas& engine_;
  const ServedModel& model_;
  const ServerOptions& options_;
  const std::time_t started_ = std::time(nullptr);
};

}  // namespace outrider
