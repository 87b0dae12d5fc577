#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "server/http.h"
#include "server/options.h"
#include "server/request_memory.h"

namespace outrider {

// HTTP/1.1 over Boost.Beast. One thread does all reading and writing without ever blocking, so an
// idle or slow client costs a buffer and nothing more. Each request with work to do gets a thread,
// so that the work reads from top to bottom and a slow one delays no other.
class HttpServer {
 public:
  // Starts listening, or throws an Error.
  HttpServer(const std::string& host, int port, const ServerLimits& limits);
  ~HttpServer();

  std::string url() const;

  // Serves up to `max_requests` at once until SIGTERM or SIGINT. Then it stops listening, and
  // returns when they have finished, the drain's time is up, or a second signal comes.
  // `memory` outlives the server.
  void run(HttpService& service, RequestMemory& memory, std::size_t max_requests);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace outrider
