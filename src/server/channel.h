#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "server/network.h"

namespace outrider {

// The bytes to and from one client, in the clear unless a subclass encrypts them. One read and one
// write may be under way at once. A call's `done` runs later, on the network's thread, and must
// keep the channel and the buffer alive until then.
class Channel {
 public:
  using Done = std::function<void(boost::system::error_code, std::size_t bytes)>;

  explicit Channel(Socket socket) : socket_(std::move(socket)) {}
  virtual ~Channel() = default;

  virtual void open(Done done) { succeed(std::move(done)); }
  virtual void read(std::span<char> buffer, Done done);
  virtual void write(std::string_view text, Done done);
  // Tells the client that nothing was cut off, where the protocol has a way to.
  virtual void conclude(Done done) { succeed(std::move(done)); }

  Socket& socket() { return socket_; }

 private:
  void succeed(Done done);

  Socket socket_;
};

}  // namespace outrider
