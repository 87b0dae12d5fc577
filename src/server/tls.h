#pragma once

#include <memory>

#include "server/channel.h"
#include "server/options.h"

namespace boost::asio::ssl {
class context;
}

namespace outrider {

// The server's side of TLS 1.2 and 1.3, by OpenSSL.
class Tls {
 public:
  // Reads the files, or throws an Error that names the flag at fault.
  explicit Tls(const TlsOptions& options);
  ~Tls();

  // The channel's open() is the handshake.
  std::unique_ptr<Channel> secure(Socket socket);

 private:
  std::unique_ptr<boost::asio::ssl::context> context_;
};

}  // namespace outrider
