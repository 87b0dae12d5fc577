#include "server/http_connection.h"

#include <fmt/core.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/http/status.hpp>
#include <cctype>
#include <optional>

#include "base/function_ref.h"
#include "server/access.h"
#include "server/http_reader.h"
#include "server/listening_socket.h"

namespace outrider {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;

constexpr std::size_t kFirstReadBytes = 2 << 10;  // what an idle connection holds
constexpr std::size_t kReadBytes = 16 << 10;
constexpr std::size_t kMaxUnsentBytes = 64 << 20;  // of a stream whose reader lags
constexpr std::size_t kLaggingBytes = 1 << 20;     // a reply may hold these though memory is full
constexpr double kLeastBytesPerSecond = 8 << 10;
constexpr double kLingerSeconds = 5;

// A value may repeat a client's text, which must not be able to end its line.
std::string header_line(const std::string& name, std::string value) {
  std::ranges::replace_if(value, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return name + ": " + value + "\r\n";
}

class Connection final : public HttpConnection, public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::unique_ptr<Channel> channel, const Context& context)
      : channel_(std::move(channel)), context_(context) {
    error_code ignored;
    channel_->socket().set_option(asio::ip::tcp::no_delay(true), ignored);
  }

  void start() override {
    guard([this] {
      set_deadline(limits_.idle_seconds);
      channel_->open(callback(&Connection::on_opened));
    });
  }

  Timer::time_point deadline() const override { return timer_.expiry(); }

  void close_when_idle() override {
    last_request_ = true;
    const bool is_idle = phase_ == Phase::kOpening || phase_ == Phase::kLingering ||
                         (phase_ == Phase::kReading && !reader_.has_begun());
    if (is_idle) close();
  }

  // Only the service can write a stream's error event, and it does when its client is stopped.
  void interrupt() override {
    guard([this] {
      if (owes_a_status()) refuse(503, std::string(kShuttingDown));
      client_.request_stop();
    });
  }

  void close() override {
    if (phase_ == Phase::kClosed) return;
    const auto self = shared_from_this();  // the owner may hold the last reference
    const bool was_serving = is_serving();
    phase_ = Phase::kClosed;
    error_code ignored;
    channel_->socket().close(ignored);
    timer_.cancel();
    client_.request_stop();
    context_.owner.closed(*this);
    if (was_serving) context_.log.abandoned(visit());
  }

 private:
  enum class Phase : std::uint8_t {
    kOpening,
    kReading,
    kServing,    // the service has the request
    kStreaming,  // and has begun a response, which is written as it comes
    kFinishing,  // all of the response is here, and some is still to be written
    kLingering,
    kClosed,
  };

  // Carries the calls of a request's thread over to the network's.
  class Courier final : public Exchange {
   public:
    explicit Courier(std::shared_ptr<Connection> connection)
        : connection_(std::move(connection)), client_(connection_->client_.get_token()) {}

    void respond(HttpResponse response) override {
      send([whole = std::move(response)](Connection& to) mutable { to.deliver(std::move(whole)); });
    }
    void begin_stream(HttpResponse start) override {
      send([start = std::move(start)](Connection& to) { to.begin_stream(start); });
    }
    void write(std::string text) override {
      send([text = std::move(text)](Connection& to) { to.write_chunk(text); });
    }
    void end_stream(int status, std::string reason) override {
      send([status, reason = std::move(reason)](Connection& to) { to.end_stream(status, reason); });
    }
    std::stop_token client() const override { return client_; }
    RequestMemory::Claim new_claim() const override {
      return RequestMemory::Claim(connection_->context_.work_memory);
    }

   private:
    void send(std::function<void(Connection&)> call) {
      asio::post(connection_->executor_, [connection = connection_, call = std::move(call)] {
        if (connection->is_serving()) connection->guard([&] { call(*connection); });
      });
    }

    std::shared_ptr<Connection> connection_;
    std::stop_token client_;
  };

  bool is_serving() const { return phase_ == Phase::kServing || phase_ == Phase::kStreaming; }
  bool is_amid_request() const { return phase_ == Phase::kReading && reader_.has_begun(); }
  bool owes_a_status() const { return phase_ == Phase::kReading || phase_ == Phase::kServing; }
  RequestLog::Visit visit() const { return {request_, peer_, since_head_.seconds()}; }

  // Every step runs in here, so that a failed allocation costs one request and no more.
  void guard(FunctionRef<void()> step) {
    try {
      step();
    } catch (const std::bad_alloc&) {
      give_up();
    }
  }

  void give_up() {
    last_request_ = true;
    client_.request_stop();
    try {
      if (owes_a_status()) return refuse(503, std::string(kOutOfMemory));
    } catch (const std::bad_alloc&) {
      // There is no memory even to say so.
    }
    close();
  }

  Channel::Done callback(void (Connection::*step)(error_code, std::size_t)) {
    return [self = shared_from_this(), step](error_code error, std::size_t bytes) {
      if (self->phase_ != Phase::kClosed) self->guard([&] { (*self.*step)(error, bytes); });
    };
  }

  // Reading a request.

  void on_opened(error_code error, std::size_t /*bytes*/) {
    if (!error) return read_head();
    // A client that only connects and goes, as a load balancer's probe does, is no news.
    if (std::string_view(error.category().name()) == "asio.ssl") {
      context_.log.dropped(peer_, "its TLS handshake failed: " + error.message());
    }
    close();
  }

  void read_head() {
    reader_.start_next_request();
    phase_ = Phase::kReading;
    request_ = {};
    set_deadline(limits_.idle_seconds);
    parse();
  }

  void parse() {
    using enum HttpReader::Step::Kind;
    while (phase_ == Phase::kReading) {
      HttpReader::Step step = reader_.advance();
      if (step.kind == kNeedsBytes) break;
      if (step.kind == kRefusal) return refuse_unread(step.status, std::move(step.reason));
      step.kind == kHead ? on_head() : on_body();
    }
    receive();
  }

  // It goes on while a request is served, since only a read shows that the client has gone.
  void receive() {
    const std::size_t room = reader_.room();
    if (is_receiving_ || room == 0 || (phase_ != Phase::kReading && !is_serving())) return;
    const std::size_t wanted = std::min(is_amid_request() ? kReadBytes : kFirstReadBytes, room);
    if (incoming_.size() != wanted) incoming_ = std::vector<char>(wanted);
    channel_->read(incoming_, callback(&Connection::on_received));
    is_receiving_ = true;
  }

  void on_received(error_code error, std::size_t bytes) {
    is_receiving_ = false;
    if (phase_ == Phase::kLingering || (error && phase_ == Phase::kFinishing)) return;
    if (error == asio::error::eof && is_amid_request()) {
      return refuse_unread(400, "malformed HTTP request: it was cut short");
    }
    if (error) return close();
    reader_.add(std::span(incoming_).first(bytes));
    if (phase_ == Phase::kReading && reader_.has_head()) extend_deadline(bytes);
    parse();
  }

  void take_head() {
    request_ = reader_.head();
    request_.path = path_within(context_.options.root_path, request_.path);
    since_head_ = {};
  }

  void on_head() {
    take_head();
    if (context_.checks_host && names_a_foreign_host(request_, context_.options)) {
      return refuse(403, std::string(kForeignHost));
    }
    if (auto response = screen()) return respond(std::move(*response));
    if (beast::iequals(request_.header("expect"), "100-continue")) {
      write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    if (reader_.is_complete()) return serve();
    set_deadline(limits_.idle_seconds);
  }

  // A route may itself start like the root path, as /v1/models does under --root-path /v1.
  std::optional<HttpResponse> screen() {
    auto response = context_.service.screen(request_);
    if (!response || response->status != 404 || context_.options.root_path.empty()) return response;
    request_ = reader_.head();
    auto unprefixed = context_.service.screen(request_);
    return unprefixed && unprefixed->status == 404 ? response : unprefixed;
  }

  void on_body() {
    if (!claim_.resize(reader_.body().size())) {
      return refuse(503, std::string(RequestMemory::kRefusal));
    }
    if (reader_.is_complete()) serve();
  }

  void refuse_unread(int status, std::string reason) {
    last_request_ = true;
    take_head();
    refuse(status, std::move(reason));
  }

  void serve() {
    phase_ = Phase::kServing;
    clear_deadline();
    HttpRequest request = request_;
    request.body = std::move(reader_.body());
    claim_.record(0);  // the service claims it from here on
    const bool started = context_.owner.start_thread(
        [&service = context_.service, request = std::move(request),
         courier = Courier(shared_from_this())]() mutable {
          service.serve(std::move(request), courier);
        },
        // A service that ends without having answered had no memory to answer with.
        [self = shared_from_this(), number = ++requests_served_] {
          if (self->is_serving() && self->requests_served_ == number) self->give_up();
        });
    if (!started) refuse(503, "the server has too many requests; try again shortly");
  }

  // Writing a response. Each passes through respond() or end_stream(), and so into the log.

  void refuse(int status, std::string message) {
    std::string().swap(reader_.body());
    respond(context_.service.refusal(request_, status, std::move(message)));
  }

  void deliver(HttpResponse response) {
    if (!owes_a_status()) return close();  // a stream has failed even to write its error event
    if (!has_room_for(response.body.size())) {
      return refuse(503, std::string(RequestMemory::kRefusal));
    }
    respond(std::move(response));
  }

  void respond(HttpResponse response) {
    std::string head =
        head_text(response, fmt::format("Content-Length: {}\r\n", response.body.size()));
    finish(response.status, response.status >= 400 ? reason_of(response) : "");
    if (reader_.wants_head_only()) return write(std::move(head));
    if (response.body.size() < kReadBytes) return write(head + response.body);
    write(std::move(head));
    write(std::move(response.body));
  }

  void finish(int status, std::string_view reason) {
    status >= 400 ? context_.log.refused(visit(), status, reason)
                  : context_.log.answered(visit(), status);
    phase_ = Phase::kFinishing;
  }

  // Without chunks, as in HTTP/1.0, the end of the connection ends the stream.
  void begin_stream(const HttpResponse& start) {
    phase_ = Phase::kStreaming;
    last_request_ |= !reader_.takes_chunks();
    write(head_text(start, reader_.takes_chunks() ? "Transfer-Encoding: chunked\r\n" : ""));
    write_chunk(start.body);
  }

  void write_chunk(const std::string& text) {
    if (text.empty()) return;
    if (unsent_.size() > kMaxUnsentBytes || !has_room_for(text.size())) return drop_slow_reader();
    write(reader_.takes_chunks() ? fmt::format("{:x}\r\n{}\r\n", text.size(), text) : text);
  }

  void end_stream(int status, std::string_view reason) {
    finish(status, reason);
    write(reader_.takes_chunks() ? "0\r\n\r\n" : "");
  }

  std::string head_text(const HttpResponse& response, std::string_view framing) {
    last_request_ |= !reader_.may_be_followed();
    std::string text =
        fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n{}", response.status,
                    std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
                    last_request_ ? "close" : "keep-alive", framing);
    for (const auto& [name, value] : response.headers) text += header_line(name, value);
    return text + "\r\n";
  }

  std::size_t held_bytes() const { return sending_.size() + unsent_.size(); }

  bool has_room_for(std::size_t bytes) {
    return unsent_.size() + bytes < kLaggingBytes || claim_.resize(held_bytes() + bytes);
  }

  void write(std::string text) {
    unsent_.empty() ? unsent_ = std::move(text) : unsent_ += text;
    claim_.record(held_bytes());
    if (!sending_.empty()) return;
    set_deadline(limits_.idle_seconds);
    send_more();
  }

  void send_more() {
    if (sent_ == sending_.size()) {
      sending_.swap(unsent_);
      std::string().swap(unsent_);  // assigning would keep its buffer
      if (phase_ != Phase::kReading) claim_.record(held_bytes());
      sent_ = 0;
    }
    if (sending_.empty()) return on_all_sent();
    channel_->write(std::string_view(sending_).substr(sent_), callback(&Connection::on_sent));
  }

  void on_sent(error_code error, std::size_t bytes) {
    if (error) return close();
    sent_ += bytes;
    extend_deadline(bytes);
    send_more();
  }

  void on_all_sent() {
    if (is_serving()) clear_deadline();
    if (phase_ != Phase::kFinishing) return;
    if (!last_request_) return read_head();
    phase_ = Phase::kLingering;
    set_deadline(kLingerSeconds);
    channel_->conclude(callback(&Connection::on_concluded));
  }

  // Closing on unread input resets the connection, and the client may lose the response.
  void on_concluded(error_code error, std::size_t /*bytes*/) {
    if (error || (reader_.is_complete() && !reader_.has_unread_bytes())) return close();
    reader_.free_unread_bytes();
    channel_->socket().shutdown(Socket::shutdown_send, error);
    discard_input(error, 0);
  }

  void discard_input(error_code error, std::size_t /*bytes*/) {
    if (error) return close();
    discarded_.resize(kReadBytes);
    channel_->socket().async_read_some(asio::buffer(discarded_),
                                       callback(&Connection::discard_input));
  }

  void drop_slow_reader() {
    context_.log.dropped(peer_, "it read its reply too slowly");
    close();
  }

  // The one deadline, for whatever the connection is waiting for.

  void set_deadline(double seconds) { set_deadline(now() + timer_duration(seconds)); }

  void set_deadline(Timer::time_point time) {
    timer_.expires_at(time);
    timer_.async_wait(
        [done = callback(&Connection::on_timer)](error_code error) { done(error, 0); });
  }

  // Bytes buy time at the least rate, and no more can be saved up than the idle time. So neither a
  // trickle nor a burst followed by a trickle holds memory for long.
  void extend_deadline(std::size_t bytes) {
    if (deadline() == Timer::time_point::max()) return;
    const auto bought = timer_duration(static_cast<double>(bytes) / kLeastBytesPerSecond);
    set_deadline(std::min(deadline() + bought, now() + timer_duration(limits_.idle_seconds)));
  }

  void clear_deadline() { timer_.expires_at(Timer::time_point::max()); }

  void on_timer(error_code error, std::size_t /*bytes*/) {
    if (error || deadline() > now()) return;
    if (!sending_.empty()) return drop_slow_reader();
    if (!is_amid_request()) return close();
    refuse_unread(408,
                  fmt::format("the request came too slowly, and fell {} s behind (--idle-timeout)",
                              limits_.idle_seconds));
  }

  static Timer::time_point now() { return Timer::clock_type::now(); }

  const std::unique_ptr<Channel> channel_;
  const Context& context_;
  const ServerLimits& limits_ = context_.options.limits;
  const NetworkExecutor executor_ = channel_->socket().get_executor();
  const std::string peer_ = peer_of(channel_->socket());
  Timer timer_{executor_};
  RequestMemory::Claim claim_{context_.transfer_memory};  // the body, then the unsent response
  Phase phase_ = Phase::kOpening;
  bool last_request_ = false;
  std::uint64_t requests_served_ = 0;
  std::stop_source client_;

  bool is_receiving_ = false;
  std::vector<char> incoming_;  // the channel's while it is receiving
  std::vector<char> discarded_;
  HttpReader reader_{limits_.max_body_bytes};
  HttpRequest request_;  // its head
  Stopwatch since_head_;

  std::string sending_;  // the channel has been given this, and has taken `sent_` bytes
  std::size_t sent_ = 0;
  std::string unsent_;
};

}  // namespace

std::shared_ptr<HttpConnection> HttpConnection::make(std::unique_ptr<Channel> channel,
                                                     const Context& context) {
  return std::make_shared<Connection>(std::move(channel), context);
}

}  // namespace outrider
