#include "server/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/log.h"

namespace outrider {
namespace {

namespace ssl = boost::asio::ssl;
using boost::system::error_code;

class TlsChannel final : public Channel {
 public:
  TlsChannel(Socket plain, ssl::context& context)
      : Channel(std::move(plain)), stream_(socket(), context) {}

  void open(Done done) override {
    stream_.async_handshake(ssl::stream_base::server,
                            [done = std::move(done)](error_code error) { done(error, 0); });
  }
  void read(std::span<char> buffer, Done done) override {
    stream_.async_read_some(boost::asio::buffer(buffer.data(), buffer.size()), std::move(done));
  }
  void write(std::string_view text, Done done) override {
    stream_.async_write_some(boost::asio::buffer(text), std::move(done));
  }
  void conclude(Done done) override {
    SSL_set_shutdown(stream_.native_handle(), SSL_RECEIVED_SHUTDOWN);  // so it awaits no answer
    stream_.async_shutdown([done = std::move(done)](error_code error) { done(error, 0); });
  }

 private:
  ssl::stream<Socket&> stream_;
};

// The first of OpenSSL's errors is the cause, and the others are its echoes.
std::string take_cause() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "no reason is given" : reason;
}

void require_readable(std::string_view flag, const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("{} {}: {}", flag, path, std::strerror(errno));
}

void use_certificate(SSL_CTX* context, const std::string& path) {
  require_readable("--ssl-certfile", path);
  if (SSL_CTX_use_certificate_chain_file(context, path.c_str()) != 1) {
    fail("--ssl-certfile {}: expected a certificate in PEM form ({})", path, take_cause());
  }
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0) {
    log::warning("--ssl-certfile {}: the certificate has expired, so clients will refuse it", path);
  }
}

void use_key(SSL_CTX* context, const TlsOptions& options) {
  const std::string_view flag = options.key.empty() ? "--ssl-certfile" : "--ssl-keyfile";
  const std::string& path = options.key.empty() ? options.certificate : options.key;
  require_readable(flag, path);
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(path.c_str(), "r"), BIO_free);
  // Left to itself, OpenSSL would ask the terminal for a passphrase.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      file ? PEM_read_bio_PrivateKey(file.get(), nullptr, no_passphrase, nullptr) : nullptr,
      EVP_PKEY_free);
  if (!key) {
    fail(
        "{} {}: expected a private key in PEM form, without a passphrase; give one with "
        "--ssl-keyfile",
        flag, path);
  }
  if (X509_check_private_key(SSL_CTX_get0_certificate(context), key.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, key.get()) != 1) {
    fail("{} {}: this is not the key of the certificate in {}", flag, path, options.certificate);
  }
}

void verify_clients(SSL_CTX* context, const TlsOptions& options) {
  if (!options.authorities.empty()) {
    require_readable("--ssl-ca-certs", options.authorities);
    if (SSL_CTX_load_verify_locations(context, options.authorities.c_str(), nullptr) != 1) {
      fail("--ssl-ca-certs {}: expected certificates in PEM form ({})", options.authorities,
           take_cause());
    }
  }
  if (options.client_certificates == 0) return;
  if (options.authorities.empty()) {
    fail("--ssl-cert-reqs needs --ssl-ca-certs, to check clients' certificates against");
  }
  const int demand = options.client_certificates == 2 ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demand, nullptr);
  // Without one, OpenSSL fails every verified client that tries to resume its session.
  constexpr unsigned char kSessionContext[] = "outrider";
  SSL_CTX_set_session_id_context(context, kSessionContext, sizeof kSessionContext);
}

}  // namespace

Tls::Tls(const TlsOptions& options)
    : context_(std::make_unique<ssl::context>(ssl::context::tls_server)) {
  if (options.certificate.empty()) fail("the other --ssl flags need --ssl-certfile");
  SSL_CTX* context = context_->native_handle();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  use_certificate(context, options.certificate);
  use_key(context, options);
  verify_clients(context, options);
  if (!options.ciphers.empty() && SSL_CTX_set_cipher_list(context, options.ciphers.c_str()) != 1) {
    fail("--ssl-ciphers {}: expected a list that `openssl ciphers` accepts ({})", options.ciphers,
         take_cause());
  }
}

Tls::~Tls() = default;

std::unique_ptr<Channel> Tls::secure(Socket socket) {
  return std::make_unique<TlsChannel>(std::move(socket), *context_);
}

}  // namespace outrider
