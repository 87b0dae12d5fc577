#include "server/http_connection.h"

#include <fmt/core.h>

#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cctype>
#include <optional>

namespace outrider {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;

constexpr std::uint32_t kMaxHeadBytes = 32 << 10;
constexpr std::size_t kFirstReadBytes = 2 << 10;  // what an idle connection holds
constexpr std::size_t kReadBytes = 16 << 10;
constexpr std::size_t kMaxUnsentBytes = 64 << 20;  // of a stream whose reader lags
constexpr std::size_t kLaggingBytes = 1 << 20;     // it may hold these even if the memory is full
constexpr double kLingerSeconds = 5;

HttpRequest head_of(const http::request_header<>& head) {
  HttpRequest request{
      .method = head.method() == http::verb::head ? "GET" : std::string(head.method_string()),
      .path = std::string(head.target().substr(0, head.target().find('?')))};
  for (const auto& field : head) {
    std::string name(field.name_string());
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    request.headers.emplace_back(std::move(name), std::string(field.value()));
  }
  return request;
}

class Connection final : public HttpConnection, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Owner& owner, HttpService& service, RequestMemory& memory,
             const ServerLimits& limits)
      : socket_(std::move(socket)),
        owner_(owner),
        service_(service),
        limits_(limits),
        claim_(memory) {
    error_code ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    socket_.non_blocking(true, ignored);
    owner_.opened(*this);
  }

  void read_head() {
    phase_ = Phase::kReading;
    request_ = {};
    head_bytes_ = 0;
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(limits_.max_body_bytes);
    set_deadline(limits_.idle_seconds);
    read();
  }

  Timer::time_point deadline() const override { return timer_.expiry(); }

  void close() override {
    if (phase_ == Phase::kClosed) return;
    phase_ = Phase::kClosed;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    client_.request_stop();
    owner_.closed(*this);
  }

  void close_when_idle() override {
    last_request_ = true;
    if (phase_ == Phase::kLingering || (phase_ == Phase::kReading && !parser_->got_some())) close();
  }

 private:
  enum class Phase : std::uint8_t {
    kReading,
    kServing,    // the response is being made, and written as it comes
    kFinishing,  // all of it is here, and some is still to be written
    kLingering,
    kClosed,
  };

  // Carries the calls of a request's thread over to the network's.
  class Courier final : public Exchange {
   public:
    explicit Courier(std::shared_ptr<Connection> connection)
        : connection_(std::move(connection)), client_(connection_->client_.get_token()) {}

    void respond(HttpResponse response) override {
      send([response = std::move(response)](Connection& to) { to.respond(response); });
    }
    void begin_stream(HttpResponse start) override {
      send([start = std::move(start)](Connection& to) { to.begin_stream(start); });
    }
    void write(std::string text) override {
      send([text = std::move(text)](Connection& to) { to.write_chunk(text); });
    }
    void end_stream() override {
      send([](Connection& to) { to.end_stream(); });
    }
    std::stop_token client() const override { return client_; }
    RequestMemory::Claim new_claim() const override { return connection_->claim_.sibling(); }

   private:
    void send(std::function<void(Connection&)> call) {
      asio::post(connection_->executor_, [connection = connection_, call = std::move(call)] {
        if (connection->phase_ == Phase::kServing) call(*connection);
      });
    }

    std::shared_ptr<Connection> connection_;
    std::stop_token client_;
  };

  // Reading a request.

  // The head's bytes are counted here, since the parser's limit starts again with each piece.
  void read() {
    while (phase_ == Phase::kReading) {
      if (input_.size() == 0) return receive();
      const bool had_head = parser_->is_header_done();
      error_code error;
      const std::size_t used = parser_->put(input_.data(), error);
      input_.consume(used);
      if (!had_head) {
        head_bytes_ += used;
        const std::size_t unparsed = error == http::error::need_more ? input_.size() : 0;
        if (head_bytes_ + unparsed > kMaxHeadBytes) error = http::error::header_limit;
      }
      if (error == http::error::need_more) return receive();
      if (error) return on_read_error(error);
      had_head ? on_body() : on_head();
    }
  }

  void receive() {
    const std::size_t room = input_.max_size() - input_.size();
    if (room == 0) return on_read_error(http::error::buffer_overflow);
    const std::size_t wanted = parser_->got_some() ? kReadBytes : kFirstReadBytes;
    socket_.async_read_some(input_.prepare(std::min(wanted, room)),
                            [self = shared_from_this()](error_code error, std::size_t bytes) {
                              if (self->phase_ != Phase::kReading) return;
                              if (error) return self->on_read_error(error);
                              self->input_.commit(bytes);
                              if (self->parser_->is_header_done()) {
                                self->set_deadline(self->limits_.idle_seconds);
                              }
                              self->read();
                            });
  }

  void on_head() {
    request_ = head_of(parser_->get());
    if (const auto response = service_.screen(request_)) return respond(*response);
    if (beast::iequals(request_.header("expect"), "100-continue")) {
      write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    if (parser_->is_done()) return serve();
    set_deadline(limits_.idle_seconds);
  }

  void on_body() {
    if (!claim_.resize(parser_->get().body().size())) {
      return refuse(503, std::string(RequestMemory::kRefusal));
    }
    if (parser_->is_done()) serve();
  }

  void on_read_error(error_code error) {
    last_request_ = true;
    request_ = head_of(parser_->get());
    if (error == asio::error::eof && parser_->got_some()) error = http::error::partial_message;
    if (error == http::error::body_limit) {
      refuse(413, fmt::format("the body is larger than {} bytes", limits_.max_body_bytes));
    } else if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      refuse(431, fmt::format("the headers are larger than {} bytes", kMaxHeadBytes));
    } else if (error == asio::error::operation_aborted && parser_->got_some()) {
      refuse(408, fmt::format("the request did not arrive within {} s", limits_.idle_seconds));
    } else if (error.category() == error_code(http::error::bad_method).category()) {
      refuse(400, "malformed HTTP request: " + error.message());
    } else {
      close();
    }
  }

  void serve() {
    phase_ = Phase::kServing;
    clear_deadline();
    HttpRequest request = request_;
    request.body = std::move(parser_->get().body());
    claim_.record(0);  // the service claims it from here on
    const bool started = owner_.start_thread([&service = service_, request = std::move(request),
                                              courier = Courier(shared_from_this())]() mutable {
      service.serve(std::move(request), courier);
    });
    if (!started) return refuse(503, "the server has too many requests; try again shortly");
    watch_for_hangup();
  }

  // A socket that is readable and has nothing to read is closed. The watch may outlast its
  // request, and then ends with the first byte of the next.
  void watch_for_hangup() {
    socket_.async_wait(Socket::wait_read, [self = shared_from_this()](error_code error) {
      if (error || self->phase_ != Phase::kServing) return;
      char byte = 0;
      self->socket_.receive(asio::buffer(&byte, 1), Socket::message_peek, error);
      if (error == asio::error::would_block) return self->watch_for_hangup();
      if (error) self->close();
    });
  }

  // Writing a response.

  void refuse(int status, std::string message) {
    std::string().swap(parser_->get().body());
    respond(service_.refusal(request_, status, std::move(message)));
  }

  void respond(const HttpResponse& response) {
    phase_ = Phase::kFinishing;
    const bool has_body = parser_->get().method() != http::verb::head;
    write(head_text(response, fmt::format("Content-Length: {}\r\n", response.body.size())) +
          (has_body ? response.body : ""));
  }

  // Without chunks, as in HTTP/1.0, the end of the connection ends the stream.
  bool has_chunks() const { return parser_->get().version() >= 11; }

  void begin_stream(const HttpResponse& start) {
    last_request_ |= !has_chunks();
    write(head_text(start, has_chunks() ? "Transfer-Encoding: chunked\r\n" : ""));
    write_chunk(start.body);
  }

  void write_chunk(const std::string& text) {
    if (text.empty()) return;
    const bool has_room =
        unsent_.size() < kLaggingBytes || claim_.resize(held_bytes() + text.size());
    if (unsent_.size() > kMaxUnsentBytes || !has_room) return close();
    write(has_chunks() ? beast::buffers_to_string(http::make_chunk(asio::buffer(text))) : text);
  }

  void end_stream() {
    phase_ = Phase::kFinishing;
    write(has_chunks() ? beast::buffers_to_string(http::make_chunk_last()) : "");
  }

  std::string head_text(const HttpResponse& response, std::string_view framing) {
    last_request_ = last_request_ || !parser_->is_done() || !parser_->keep_alive();
    std::string text =
        fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n{}", response.status,
                    std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
                    last_request_ ? "close" : "keep-alive", framing);
    for (const auto& [name, value] : response.headers) text += name + ": " + value + "\r\n";
    return text + "\r\n";
  }

  std::size_t held_bytes() const { return sending_.size() + unsent_.size(); }

  void write(std::string_view text) {
    unsent_ += text;
    claim_.record(held_bytes());
    if (sending_.empty()) send_more();
  }

  void send_more() {
    if (sent_ == sending_.size()) {
      sending_.swap(unsent_);
      std::string().swap(unsent_);  // assigning would keep its buffer
      claim_.record(held_bytes());
      sent_ = 0;
    }
    if (sending_.empty()) return on_all_sent();
    set_deadline(limits_.idle_seconds);
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [self = shared_from_this()](error_code error, std::size_t bytes) {
                               if (error || self->phase_ == Phase::kClosed) return self->close();
                               self->sent_ += bytes;
                               self->send_more();
                             });
  }

  void on_all_sent() {
    if (phase_ == Phase::kServing) clear_deadline();
    if (phase_ != Phase::kFinishing) return;
    if (!last_request_) return read_head();
    if (parser_->is_done() && input_.size() == 0) return close();
    // Closing on unread input resets the connection, and the client may lose the response.
    phase_ = Phase::kLingering;
    error_code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    set_deadline(kLingerSeconds);
    discard_input();
  }

  void discard_input() {
    input_.clear();
    socket_.async_read_some(input_.prepare(kReadBytes),
                            [self = shared_from_this()](error_code error, std::size_t) {
                              error ? self->close() : self->discard_input();
                            });
  }

  // The one deadline, for whatever the connection is waiting for.

  void set_deadline(double seconds) {
    timer_.expires_after(timer_duration(seconds));
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (!error && self->timer_.expiry() <= Timer::clock_type::now()) self->on_deadline();
    });
  }

  void clear_deadline() { timer_.expires_at(Timer::time_point::max()); }

  void on_deadline() {
    if (phase_ != Phase::kReading) return close();
    error_code ignored;
    socket_.cancel(ignored);
    set_deadline(kLingerSeconds);  // in case no read was waiting just then
  }

  Socket socket_;
  const NetworkExecutor executor_ = socket_.get_executor();
  Timer timer_{executor_};
  Owner& owner_;
  HttpService& service_;
  const ServerLimits& limits_;
  RequestMemory::Claim claim_;  // for the body as it arrives, then for the unsent response
  Phase phase_ = Phase::kReading;
  bool last_request_ = false;
  std::stop_source client_;

  beast::flat_buffer input_{2 * kMaxHeadBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  std::size_t head_bytes_ = 0;
  HttpRequest request_;  // its head

  std::string sending_;  // the socket has been given this, and has taken `sent_` bytes
  std::size_t sent_ = 0;
  std::string unsent_;
};

}  // namespace

void HttpConnection::start(Socket socket, Owner& owner, HttpService& service, RequestMemory& memory,
                           const ServerLimits& limits) {
  std::make_shared<Connection>(std::move(socket), owner, service, memory, limits)->read_head();
}

}  // namespace outrider
