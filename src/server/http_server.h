#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "server/http.h"
#include "server/options.h"
#include "server/request_log.h"

namespace outrider {

// HTTP/1.1 over Boost.Beast. One thread does all reading and writing without ever blocking, so an
// idle or slow client costs a buffer and nothing more. Each request with work to do gets a thread,
// so that the work reads from top to bottom and a slow one delays no other.
class HttpServer {
 public:
  // Reads the files for TLS and starts listening, or throws an Error. `options` outlives it.
  explicit HttpServer(const ServerOptions& options);
  ~HttpServer();

  std::string url() const;
  const RequestLog& request_log() const;

  // Serves up to `max_requests` at once until SIGTERM or SIGINT. Then it stops listening, gives
  // running requests the drain's time, and tells the rest that they have failed.
  // A thread cannot be stopped from outside, so it ends the whole process if a request is still at
  // work after that, and at once on a second signal.
  void run(HttpService& service, std::size_t max_requests);

  // For when the service has failed. It acts as a signal does, but requests get only the time to
  // send their errors, and if it must end the process the status is 1. Any thread may call it,
  // before or during run().
  void stop();

 private:
  class Network;
  std::unique_ptr<Network> network_;
};

}  // namespace outrider
