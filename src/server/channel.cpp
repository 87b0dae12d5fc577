#include "server/channel.h"

#include <boost/asio/post.hpp>

namespace outrider {

void Channel::read(std::span<char> buffer, Done done) {
  socket_.async_read_some(boost::asio::buffer(buffer.data(), buffer.size()), std::move(done));
}

void Channel::write(std::string_view text, Done done) {
  socket_.async_write_some(boost::asio::buffer(text), std::move(done));
}

void Channel::succeed(Done done) {
  boost::asio::post(socket_.get_executor(), [done = std::move(done)] { done({}, 0); });
}

}  // namespace outrider
