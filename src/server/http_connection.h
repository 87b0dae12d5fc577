#pragma once

#include <functional>
#include <memory>

#include "server/channel.h"
#include "server/http.h"
#include "server/options.h"
#include "server/request_log.h"
#include "server/request_memory.h"

namespace outrider {

// One client's HTTP. Every call is made on the network's thread.
class HttpConnection {
 public:
  // What connections need of their server.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void closed(HttpConnection& connection) = 0;
    // Runs `work` on a new thread, and then `after` on the network's, where both are destroyed.
    // False if too many threads run, or the system will give no more.
    virtual bool start_thread(std::function<void()> work, std::function<void()> after) = 0;
  };

  // What all connections share. It outlives them.
  struct Context {
    Owner& owner;
    HttpService& service;
    const ServerOptions& options;
    bool checks_host;
    // Two budgets, so that clients who are slow to send or read cannot stop the work of others.
    RequestMemory& transfer_memory;
    RequestMemory& work_memory;
    RequestLog& log;
  };

  static std::shared_ptr<HttpConnection> make(std::unique_ptr<Channel> channel,
                                              const Context& context);
  virtual ~HttpConnection() = default;

  virtual void start() = 0;

  // When it gives up on a slow client; the greatest time while the client waits for the server.
  virtual Timer::time_point deadline() const = 0;

  virtual void close_when_idle() = 0;
  // Ends the request in progress with a 503, or its stream with an error event.
  virtual void interrupt() = 0;
  virtual void close() = 0;
};

}  // namespace outrider
