#pragma once

// Only the network's own sources include this: Asio is slow to compile.

#include <algorithm>
#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <chrono>

namespace outrider {

// Naming the executor spares the compiler Asio's type-erased one.
using NetworkExecutor = boost::asio::io_context::executor_type;
using Protocol = boost::asio::generic::stream_protocol;  // TCP, or a Unix socket
using Socket = boost::asio::basic_stream_socket<Protocol, NetworkExecutor>;
using Timer = boost::asio::basic_waitable_timer<std::chrono::steady_clock,
                                                boost::asio::wait_traits<std::chrono::steady_clock>,
                                                NetworkExecutor>;

inline Timer::duration timer_duration(double seconds) {
  constexpr double kNever = 1e9;
  return std::chrono::duration_cast<Timer::duration>(
      std::chrono::duration<double>(std::min(seconds, kNever)));
}

}  // namespace outrider
