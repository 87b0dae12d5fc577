#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace outrider::ranks {

// A TCP socket that never blocks for long, for the first exchange of addresses.
class Socket {
 public:
  // On that address alone. Port 0 takes a free one. Throws an Error.
  static Socket listen(const std::string& host, int port);
  // One attempt of a few seconds at most. On failure the result is closed, and `why` says why.
  static Socket connect(const std::string& host, int port, std::string& why);

  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  std::string local_address() const;  // numeric
  int local_port() const;

  Socket accept() const;  // closed if nobody is waiting
  // Appends some of what has arrived. False once the other end has closed.
  bool receive(std::string& bytes) const;
  // Gives up, silently, on a peer that has gone or does not read.
  void send(std::string_view bytes) const;

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  int descriptor_ = -1;
};

// The name of the interface that has a numeric address, or empty.
std::string interface_of(const std::string& address);

}  // namespace outrider::ranks
