#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <string>

#include "server/network.h"
#include "server/options.h"

namespace outrider {

// Where clients arrive: a host and port, or a Unix socket whose file it makes and removes.
class ListeningSocket {
 public:
  using Acceptor = boost::asio::basic_socket_acceptor<Protocol, NetworkExecutor>;

  // Throws an Error that names the flag to change.
  ListeningSocket(boost::asio::io_context& network, const ServerOptions& options);
  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;
  ~ListeningSocket() { close(); }

  Acceptor& acceptor() { return acceptor_; }
  const std::string& address() const { return address_; }  // HOST:PORT or unix:PATH
  bool is_on_loopback() const { return is_on_loopback_; }

  void close();

 private:
  void listen_on_port(const std::string& host, int port);
  void listen_on_file(const std::string& path);

  Acceptor acceptor_;
  std::string address_;
  std::string file_;
  bool is_on_loopback_ = false;
};

// The address of a connected socket's other end, for the log.
std::string peer_of(const Socket& socket);

}  // namespace outrider
