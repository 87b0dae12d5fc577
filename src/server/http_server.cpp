#include "server/http_server.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <cstdlib>
#include <list>
#include <optional>
#include <system_error>
#include <thread>
#include <unordered_map>

#include "base/log.h"
#include "base/machine_memory.h"
#include "server/http_connection.h"
#include "server/listening_socket.h"
#include "server/tls.h"

namespace outrider {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::size_t kConnectionsPerRequest = 4;  // the others are idle, or still sending
constexpr std::size_t kMemoryInBodies = 128;       // a budget, in bodies of the largest size
constexpr std::size_t kSharesOfFreeMemory = 4;     // a budget is at most one of them
constexpr std::size_t kLeastCeiling = 64 << 20;    // in case memory is short just at the start
constexpr double kFarewellSeconds = 3;             // for requests to send their errors
constexpr std::chrono::milliseconds kRetryPause{100};

// The usual soft limit of 1,024 files is below the number of clients that may queue.
void allow_many_sockets() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// glibc gives new threads heaps of their own, each with 64 MiB of addresses that it never returns.
// Under `ulimit -v`, one burst of requests would use the limit up for good.
void share_one_heap_if_addresses_are_limited() {
#ifdef M_ARENA_MAX
  rlimit addresses{};
  if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
#endif
}

// In the handler itself, so that it works whatever the process is waiting for.
template <int kStatus>
void exit_on_next_signal() {
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, [](int) { std::_Exit(kStatus); });
}

std::unique_ptr<Tls> tls_for(const TlsOptions& options) {
  return options == TlsOptions{} ? nullptr : std::make_unique<Tls>(options);
}

}  // namespace

class HttpServer::Network final : public HttpConnection::Owner {
 public:
  explicit Network(const ServerOptions& options) : options_(options) {}

  std::string url() const {
    if (!options_.unix_socket.empty()) return socket_.address();
    return (tls_ ? "https://" : "http://") + socket_.address();
  }

  const RequestLog& request_log() const { return log_; }

  void run(HttpService& service, std::size_t max_requests) {
    max_threads_ = max_requests;
    const bool is_unguarded = socket_.is_on_loopback() && options_.api_keys.empty();
    context_.emplace(
        HttpConnection::Context{.owner = *this,
                                .service = service,
                                .options = options_,
                                .checks_host = is_unguarded || !options_.allowed_hosts.empty(),
                                .transfer_memory = transfer_memory_,
                                .work_memory = work_memory_,
                                .log = log_});
    allow_many_sockets();
    await_signal();
    while (!events_.stopped()) {
      try {
        restart_accepting();
        events_.run();
      } catch (const std::bad_alloc&) {
        // Connections guard their own steps, so at most a newcomer was lost, and the accept with
        // it.
        std::this_thread::sleep_for(kRetryPause);
      }
    }
  }

  void stop() {
    asio::post(events_, [this] {
      exit_status_ = EXIT_FAILURE;
      exit_on_next_signal<EXIT_FAILURE>();
      drain(kFarewellSeconds);
    });
  }

  void closed(HttpConnection& connection) override {
    connections_.erase(&connection);
    end_if_drained();
  }

  bool start_thread(std::function<void()> work, std::function<void()> after) override {
    if (workers_.size() >= max_threads_) return false;
    if (!workers_.empty() && !system_can_spare(0)) return false;  // a stack must not take the last
    std::list<Worker> started;
    const auto worker = started.insert(started.end(), Worker{std::move(work), std::move(after)});
    try {
      worker->thread = std::jthread(
          [this, worker, running = asio::make_work_guard(events_)] { run_worker(worker); });
    } catch (const std::system_error&) {
      return false;
    }
    workers_.splice(workers_.end(), started);
    return true;
  }

 private:
  struct Worker {
    std::function<void()> work;
    std::function<void()> after;
    std::jthread thread;
  };

  // On the worker's own thread.
  void run_worker(std::list<Worker>::iterator worker) {
    try {
      worker->work();
    } catch (const std::bad_alloc&) {
      // `after` answers for it.
    }
    while (true) {
      try {
        return asio::post(events_, [this, worker] { retire(worker); });
      } catch (const std::bad_alloc&) {
        std::this_thread::sleep_for(kRetryPause);
      }
    }
  }

  void retire(std::list<Worker>::iterator worker) {
    const std::function<void()> after = std::move(worker->after);
    workers_.erase(worker);
    after();
    end_if_drained();
  }

  bool is_listening() { return socket_.acceptor().is_open(); }

  void restart_accepting() {
    if (!is_listening()) return;
    socket_.acceptor().cancel();
    pause_.cancel();
    accept();
  }

  void accept() {
    socket_.acceptor().async_accept([this](error_code error, Socket socket) {
      if (error == asio::error::operation_aborted || !is_listening()) return;
      if (!error) {
        admit(std::move(socket));
        return accept();
      }
      // Out of files, most likely: the client waits in the backlog until some are freed.
      if (error == asio::error::no_descriptors) drop_the_quietest();
      pause_.expires_after(kRetryPause);
      pause_.async_wait([this](error_code cancelled) {
        if (!cancelled && is_listening()) accept();
      });
    });
  }

  void admit(Socket socket) {
    if (connections_.size() >= kConnectionsPerRequest * max_threads_) drop_the_quietest();
    std::unique_ptr<Channel> channel;
    try {
      channel =
          tls_ ? tls_->secure(std::move(socket)) : std::make_unique<Channel>(std::move(socket));
    } catch (const boost::system::system_error&) {
      return;  // this is how OpenSSL's lack of memory is reported
    }
    const auto connection = HttpConnection::make(std::move(channel), *context_);
    connections_.emplace(connection.get(), connection);
    connection->start();
  }

  // So that idle clients cannot keep a new one out. One that waits for the server is never dropped.
  void drop_the_quietest() {
    const auto deadline = [](const auto& entry) { return entry.second->deadline(); };
    const auto quietest = std::ranges::min_element(connections_, {}, deadline);
    if (quietest != connections_.end() && deadline(*quietest) != Timer::time_point::max()) {
      quietest->second->close();
    }
  }

  // Shutting down.

  void await_signal() {
    signals_.async_wait([this](error_code error, int) {
      if (error) return;
      if (!is_listening()) std::_Exit(exit_status_);  // it came before its handler was in place
      exit_on_next_signal<EXIT_SUCCESS>();
      await_signal();
      log::info("Shutting down: running requests get {} s; a second signal ends them now",
                options_.limits.drain_seconds);
      drain(options_.limits.drain_seconds);
    });
  }

  void drain(double seconds) {
    socket_.close();
    after(seconds, [this] {
      after(kFarewellSeconds, [this] { abandon_all(); });
      tell_all(&HttpConnection::interrupt);
    });
    tell_all(&HttpConnection::close_when_idle);
    end_if_drained();
  }

  void abandon_all() {
    tell_all(&HttpConnection::close);
    if (workers_.empty()) return;
    log::warning("Exiting without {} requests that are still being read", workers_.size());
    std::_Exit(exit_status_);
  }

  bool is_drained() { return !is_listening() && connections_.empty() && workers_.empty(); }

  void end_if_drained() {
    if (!is_drained()) return;
    drain_timer_.cancel();
    signals_.cancel();
  }

  void after(double seconds, std::function<void()> step) {
    drain_timer_.expires_after(timer_duration(seconds));
    drain_timer_.async_wait([this, step = std::move(step)](error_code error) {
      if (!error && !is_drained()) step();
    });
  }

  // From a copy, since closing a connection removes it.
  void tell_all(void (HttpConnection::*order)()) {
    for (const auto& entry : Connections(connections_)) (*entry.second.*order)();
  }

  using Connections = std::unordered_map<HttpConnection*, std::shared_ptr<HttpConnection>>;

  const ServerOptions& options_;
  const std::unique_ptr<Tls> tls_ = tls_for(options_.tls);
  const std::size_t budget_ = kMemoryInBodies * options_.limits.max_body_bytes;
  const std::size_t ceiling_ =
      std::max<std::size_t>(machine_memory().available / kSharesOfFreeMemory, kLeastCeiling);
  RequestMemory transfer_memory_{budget_, ceiling_};
  RequestMemory work_memory_{budget_, ceiling_};
  RequestLog log_;
  std::optional<HttpConnection::Context> context_;
  std::size_t max_threads_ = 0;
  int exit_status_ = EXIT_SUCCESS;

  asio::io_context events_{1};
  ListeningSocket socket_{events_, options_};
  Timer pause_{events_};  // after a failed accept
  Timer drain_timer_{events_};
  asio::basic_signal_set<NetworkExecutor> signals_{events_, SIGTERM, SIGINT};
  Connections connections_;
  std::list<Worker> workers_;
};

HttpServer::HttpServer(const ServerOptions& options)
    : network_(std::make_unique<Network>(options)) {
  // A log whose reader has gone or stalled is no reason to stop serving.
  std::signal(SIGPIPE, SIG_IGN);
  log::never_wait();
  share_one_heap_if_addresses_are_limited();
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return network_->url(); }

const RequestLog& HttpServer::request_log() const { return network_->request_log(); }

void HttpServer::run(HttpService& service, std::size_t max_requests) {
  network_->run(service, max_requests);
}

void HttpServer::stop() { network_->stop(); }

}  // namespace outrider
