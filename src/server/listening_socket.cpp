#include "server/listening_socket.h"

#include <netdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <cstring>

#include "base/error.h"

namespace outrider {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// "localhost" may name ::1 first, where clients of 127.0.0.1 would not find the server.
tcp::endpoint resolve(const NetworkExecutor& network, const std::string& host, int port) {
  const auto found = asio::ip::basic_resolver<tcp, NetworkExecutor>(network).resolve(
      host, std::to_string(port), tcp::resolver::passive | tcp::resolver::numeric_service);
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

// A server that was killed leaves its socket's file behind, with nobody listening.
bool is_abandoned_socket(const NetworkExecutor& network, const std::string& path) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  const Protocol::endpoint endpoint = asio::local::stream_protocol::endpoint(path);
  Socket probe(network, endpoint.protocol());
  probe.non_blocking(true);
  return connect(probe.native_handle(), endpoint.data(), endpoint.size()) != 0 &&
         errno == ECONNREFUSED;
}

}  // namespace

ListeningSocket::ListeningSocket(asio::io_context& network, const ServerOptions& options)
    : acceptor_(network) {
  const bool is_file = !options.unix_socket.empty();
  try {
    is_file ? listen_on_file(options.unix_socket) : listen_on_port(options.host, options.port);
  } catch (const boost::system::system_error& error) {
    if (is_file) {
      fail("cannot listen on {}: {}; choose another --uds", options.unix_socket,
           error.code().message());
    }
    fail("cannot listen on {} port {}: {}; choose another --host or --port", options.host,
         options.port, error.code().message());
  }
}

void ListeningSocket::listen_on_port(const std::string& host, int port) {
  tcp::endpoint endpoint = resolve(acceptor_.get_executor(), host, port);
  acceptor_.open(endpoint.protocol());
  acceptor_.set_option(asio::socket_base::reuse_address(true));
  acceptor_.bind(endpoint);
  acceptor_.listen();
  std::memcpy(endpoint.data(), acceptor_.local_endpoint().data(), endpoint.size());  // its port
  const asio::ip::address address = endpoint.address();
  address_ = address.is_v6() ? fmt::format("[{}]:{}", address.to_string(), endpoint.port())
                             : fmt::format("{}:{}", address.to_string(), endpoint.port());
  is_on_loopback_ = address.is_loopback();
}

void ListeningSocket::listen_on_file(const std::string& path) {
  const Protocol::endpoint endpoint = asio::local::stream_protocol::endpoint(path);
  if (is_abandoned_socket(acceptor_.get_executor(), path)) unlink(path.c_str());
  acceptor_.open(endpoint.protocol());
  acceptor_.bind(endpoint);
  file_ = path;
  acceptor_.listen();
  address_ = "unix:" + path;
}

void ListeningSocket::close() {
  if (!file_.empty()) unlink(file_.c_str());
  file_.clear();
  error_code ignored;
  acceptor_.close(ignored);
}

std::string peer_of(const Socket& socket) {
  error_code error;
  const Protocol::endpoint peer = socket.remote_endpoint(error);
  if (error) return "a client that has gone";
  if (peer.protocol().family() == AF_UNIX) return "the Unix socket";
  char host[NI_MAXHOST] = {};
  getnameinfo(peer.data(), peer.size(), host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return host;
}

}  // namespace outrider
