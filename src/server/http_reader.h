#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "server/http.h"

namespace outrider {

// Turns a client's bytes into one request after another. It knows no socket and no clock.
class HttpReader {
 public:
  struct Step {
    enum class Kind : std::uint8_t { kNeedsBytes, kHead, kBodyPart, kRefusal };
    Kind kind;
    int status = 0;  // of a refusal, after which nothing more can be read
    std::string reason;
  };

  explicit HttpReader(std::size_t max_body_bytes);

  std::size_t room() const { return input_.max_size() - input_.size(); }
  void add(std::span<const char> bytes);  // at most room()
  bool has_unread_bytes() const { return input_.size() > 0; }

  Step advance();  // while the request is incomplete
  void start_next_request();
  void free_unread_bytes();

  // The rest is about the current request, as far as it has been read.
  bool has_begun() const { return parser_->got_some(); }
  bool has_head() const { return parser_->is_header_done(); }
  bool is_complete() const { return parser_->is_done(); }
  HttpRequest head() const;
  std::string& body() { return parser_->get().body(); }

  bool wants_head_only() const { return parser_->get().method() == boost::beast::http::verb::head; }
  bool takes_chunks() const { return parser_->get().version() >= 11; }
  bool may_be_followed() const { return is_complete() && parser_->keep_alive(); }

 private:
  Step refusal(boost::beast::error_code error) const;

  std::size_t max_body_bytes_;
  boost::beast::flat_buffer input_;
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;
  std::size_t head_bytes_ = 0;
};

}  // namespace outrider
