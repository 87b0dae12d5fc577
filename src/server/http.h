#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/request_memory.h"

namespace outrider {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kShuttingDown = "the server is shutting down; try again shortly";
constexpr std::string_view kOutOfMemory = "the server is out of memory; try again shortly";

struct HttpRequest {
  std::string method;   // HEAD reads as GET
  std::string path;     // without its query or the server's root path
  HttpHeaders headers;  // names are in lower case
  std::string body;
  std::string query;  // as it was sent, after the "?"

  // Empty if absent.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

// The way back to one request's client: either respond(), or a stream from begin to end. No call
// waits for the client, and none fails if it has gone.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void respond(HttpResponse response) = 0;
  virtual void begin_stream(HttpResponse start) = 0;
  virtual void write(std::string text) = 0;
  // `status` is what a whole response would have had. The log takes it, and a failure's `reason`.
  virtual void end_stream(int status, std::string reason) = 0;

  // Stopped once the client has gone, or the server is shutting down and will wait no longer.
  virtual std::stop_token client() const = 0;

  // For what the service holds on this client's behalf.
  virtual RequestMemory::Claim new_claim() const = 0;
};

// What an HttpServer serves.
class HttpService {
 public:
  virtual ~HttpService() = default;

  // Sees each request before its body is read, on the network's thread, so it must be quick.
  // Gives the response if the head decides it.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head) = 0;

  // Answers any other request, on a thread of that request's own. It throws only bad_alloc.
  virtual void serve(HttpRequest request, Exchange& exchange) = 0;

  // The response to a request that the server itself turns away. `head` may be empty.
  virtual HttpResponse refusal(const HttpRequest& head, int status, std::string message) = 0;
};

}  // namespace outrider
