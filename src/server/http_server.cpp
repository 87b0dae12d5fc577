#include "server/http_server.h"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <list>
#include <system_error>
#include <thread>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "server/http_connection.h"

namespace outrider {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kConnectionsPerRequest = 4;  // the others are idle, or still sending

// The usual soft limit of 1,024 files is below the number of clients that may queue.
void allow_many_sockets() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

class HttpServer::Listener final : public HttpConnection::Owner {
 public:
  Listener(const std::string& host, int port, const ServerLimits& limits) : limits_(limits) {
    try {
      const tcp::endpoint endpoint = resolve(host, port);
      acceptor_.open(endpoint.protocol());
      acceptor_.set_option(asio::socket_base::reuse_address(true));
      acceptor_.bind(endpoint);
      acceptor_.listen();
    } catch (const boost::system::system_error& error) {
      fail("cannot listen on {} port {}: {}; choose another --host or --port", host, port,
           error.code().message());
    }
  }

  std::string url() const {
    const tcp::endpoint endpoint = acceptor_.local_endpoint();
    const std::string host = endpoint.address().to_string();
    return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host,
                       endpoint.port());
  }

  void run(HttpService& service, RequestMemory& memory, std::size_t max_requests) {
    service_ = &service;
    memory_ = &memory;
    max_threads_ = max_requests;
    allow_many_sockets();
    signals_.async_wait([this](error_code, int) { drain(); });
    accept();
    network_.run();
  }

  void opened(HttpConnection& connection) override { connections_.insert(&connection); }

  void closed(HttpConnection& connection) override {
    connections_.erase(&connection);
    if (!acceptor_.is_open() && connections_.empty()) {
      timer_.cancel();
      signals_.cancel();
    }
  }

  bool start_thread(std::function<void()> work) override {
    if (workers_.size() >= max_threads_) return false;
    const auto worker = workers_.insert(workers_.end(), Worker{std::move(work)});
    try {
      worker->thread = std::jthread([this, worker, running = asio::make_work_guard(network_)] {
        worker->work();
        asio::post(network_, [this, worker] { workers_.erase(worker); });
      });
    } catch (const std::system_error&) {
      workers_.erase(worker);
      return false;
    }
    return true;
  }

 private:
  struct Worker {
    std::function<void()> work;
    std::jthread thread;
  };

  // "localhost" may name ::1 first, where clients of 127.0.0.1 would not find the server.
  tcp::endpoint resolve(const std::string& host, int port) {
    const auto found = asio::ip::basic_resolver<tcp, NetworkExecutor>(network_).resolve(
        host, std::to_string(port), tcp::resolver::passive | tcp::resolver::numeric_service);
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (!error) {
        if (connections_.size() >= kConnectionsPerRequest * max_threads_) drop_the_quietest();
        HttpConnection::start(std::move(socket), *this, *service_, *memory_, limits_);
        return accept();
      }
      // Out of files, most likely: the client waits in the backlog until some are freed.
      if (error == asio::error::no_descriptors) drop_the_quietest();
      timer_.expires_after(std::chrono::milliseconds(100));
      timer_.async_wait([this](error_code) {
        if (acceptor_.is_open()) accept();
      });
    });
  }

  // So that idle clients cannot keep a new one out. One that waits for the server is never dropped.
  void drop_the_quietest() {
    const auto quietest = std::ranges::min_element(connections_, {}, &HttpConnection::deadline);
    if (quietest == connections_.end() || (*quietest)->deadline() == Timer::time_point::max())
      return;
    (*quietest)->close();
  }

  void drain() {
    log::info("Shutting down: running requests get {} s; a second signal ends them now",
              limits_.drain_seconds);
    acceptor_.close();
    if (connections_.empty()) return;
    const auto close_all = [this] {
      for (HttpConnection* connection : open_connections()) connection->close();
    };
    timer_.expires_after(timer_duration(limits_.drain_seconds));
    timer_.async_wait([close_all](error_code) { close_all(); });
    signals_.async_wait([close_all](error_code, int) { close_all(); });
    for (HttpConnection* connection : open_connections()) connection->close_when_idle();
  }

  // A copy, since closing a connection removes it.
  std::vector<HttpConnection*> open_connections() const {
    return {connections_.begin(), connections_.end()};
  }

  const ServerLimits limits_;
  HttpService* service_ = nullptr;
  RequestMemory* memory_ = nullptr;
  std::size_t max_threads_ = 0;
  asio::io_context network_{1};
  asio::basic_socket_acceptor<tcp, NetworkExecutor> acceptor_{network_};
  asio::basic_signal_set<NetworkExecutor> signals_{network_, SIGTERM, SIGINT};
  Timer timer_{network_};  // the pause after a failed accept, and later the drain's deadline
  std::unordered_set<HttpConnection*> connections_;
  std::list<Worker> workers_;
};

HttpServer::HttpServer(const std::string& host, int port, const ServerLimits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return listener_->url(); }

void HttpServer::run(HttpService& service, RequestMemory& memory, std::size_t max_requests) {
  listener_->run(service, memory, max_requests);
}

}  // namespace outrider
