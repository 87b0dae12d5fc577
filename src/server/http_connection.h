#pragma once

// Only http_connection.cpp and http_server.cpp include this: Asio is slow to compile.

#include <algorithm>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <functional>
#include <memory>

#include "server/http.h"
#include "server/options.h"
#include "server/request_memory.h"

namespace outrider {

// Naming the executor spares the compiler Asio's type-erased one.
using NetworkExecutor = boost::asio::io_context::executor_type;
using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, NetworkExecutor>;
using Timer = boost::asio::basic_waitable_timer<std::chrono::steady_clock,
                                                boost::asio::wait_traits<std::chrono::steady_clock>,
                                                NetworkExecutor>;

inline Timer::duration timer_duration(double seconds) {
  constexpr double kNever = 1e9;
  return std::chrono::duration_cast<Timer::duration>(
      std::chrono::duration<double>(std::min(seconds, kNever)));
}

// One client's socket. It lives while the network or a request has work for it, and every call
// is made on the network's thread.
class HttpConnection {
 public:
  // What connections need of their server.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void opened(HttpConnection& connection) = 0;
    virtual void closed(HttpConnection& connection) = 0;
    // Runs `work` on a new thread, and destroys it on the network's. False if too many run.
    virtual bool start_thread(std::function<void()> work) = 0;
  };

  static void start(Socket socket, Owner& owner, HttpService& service, RequestMemory& memory,
                    const ServerLimits& limits);
  virtual ~HttpConnection() = default;

  // When it gives up on a silent client; the greatest time while the client waits for the server.
  virtual Timer::time_point deadline() const = 0;

  virtual void close() = 0;
  virtual void close_when_idle() = 0;
};

}  // namespace outrider
