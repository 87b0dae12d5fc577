#include "server/http_reader.h"

#include <fmt/core.h>

#include <cctype>

namespace outrider {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::beast::error_code;

constexpr std::uint32_t kMaxHeadBytes = 32 << 10;

}  // namespace

HttpReader::HttpReader(std::size_t max_body_bytes)
    : max_body_bytes_(max_body_bytes), input_(2 * std::size_t{kMaxHeadBytes}) {
  start_next_request();
}

void HttpReader::start_next_request() {
  parser_.emplace();
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(max_body_bytes_);
  head_bytes_ = 0;
}

void HttpReader::free_unread_bytes() {
  input_.clear();
  input_.shrink_to_fit();
}

void HttpReader::add(std::span<const char> bytes) {
  input_.commit(
      asio::buffer_copy(input_.prepare(bytes.size()), asio::buffer(bytes.data(), bytes.size())));
}

// The head's bytes are counted here, since the parser's limit starts again with each piece.
HttpReader::Step HttpReader::advance() {
  using enum Step::Kind;
  if (!has_unread_bytes()) return {kNeedsBytes};
  const bool had_head = has_head();
  error_code error;
  const std::size_t used = parser_->put(input_.data(), error);
  input_.consume(used);
  if (!had_head) {
    head_bytes_ += used;
    const std::size_t unparsed = error == http::error::need_more ? input_.size() : 0;
    if (head_bytes_ + unparsed > kMaxHeadBytes) error = http::error::header_limit;
  }
  if (error == http::error::need_more && room() > 0) return {kNeedsBytes};
  if (error) return refusal(error);
  return {had_head ? kBodyPart : kHead};
}

HttpReader::Step HttpReader::refusal(error_code error) const {
  using enum Step::Kind;
  if (error == http::error::body_limit) {
    return {kRefusal, 413, fmt::format("the body is larger than {} bytes", max_body_bytes_)};
  }
  if (error == http::error::header_limit || error == http::error::need_more) {
    return {kRefusal, 431, fmt::format("the headers are larger than {} bytes", kMaxHeadBytes)};
  }
  return {kRefusal, 400, "malformed HTTP request: " + error.message()};
}

HttpRequest HttpReader::head() const {
  const http::request_header<>& head = parser_->get();
  const std::string_view target = head.target();
  const std::size_t mark = target.find('?');
  HttpRequest request{.method = wants_head_only() ? "GET" : std::string(head.method_string()),
                      .path = std::string(target.substr(0, mark)),
                      .query = std::string(mark == target.npos ? "" : target.substr(mark + 1))};
  for (const auto& field : head) {
    std::string name(field.name_string());
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    request.headers.emplace_back(std::move(name), std::string(field.value()));
  }
  return request;
}

}  // namespace outrider
