#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace outrider {

// --per-request-spec-decode-metrics
enum class SpeculationDetail : std::uint8_t { kNone, kSummary, kDetailed };

struct ServerLimits {
  std::size_t max_body_bytes = std::size_t{16} << 20;  // a larger body is 413
  int max_queued_sequences = 1024;  // admitted and unfinished; a request past it is 503
  double idle_seconds = 60;         // a client that is silent or lags so long is dropped
  double drain_seconds = 30;        // left to running requests after SIGTERM
};

// Paths of PEM files. Without a certificate the server speaks plain HTTP.
struct TlsOptions {
  std::string certificate;      // --ssl-certfile
  std::string key;              // --ssl-keyfile; empty if the certificate's file holds it
  std::string authorities;      // --ssl-ca-certs, for clients' certificates
  int client_certificates = 0;  // --ssl-cert-reqs: 0 none, 1 optional, 2 required
  std::string ciphers;          // --ssl-ciphers

  bool operator==(const TlsOptions&) const = default;
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8000;          // 0 takes any free port, which the log names
  std::string unix_socket;  // --uds: a path to listen on in place of the host and port
  std::string root_path;    // --root-path: a prefix under which the routes are also served
  TlsOptions tls;
  std::vector<std::string> allowed_hosts;    // --allowed-hosts: besides loopback's own names
  std::vector<std::string> model_names;      // not empty; replies carry the first
  std::string model_root;                    // the folder or Hugging Face name
  std::vector<std::string> api_keys;         // empty: no key is needed
  std::vector<std::string> allowed_origins;  // for CORS; "*" allows any
  SpeculationDetail speculation_detail = SpeculationDetail::kSummary;
  bool report_cached_tokens = true;  // --enable-prompt-tokens-details
  bool always_stream_usage = false;  // --enable-force-include-usage
  double keep_alive_seconds = 10;    // the longest silence in a stream
  double log_seconds = 10;           // between lines of statistics; 0 for none
  ServerLimits limits;
};

}  // namespace outrider
