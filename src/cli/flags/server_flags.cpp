#include "cli/flags/server_flags.h"

#include <cstdlib>

#include "cli/flags/values.h"

namespace outrider {
namespace {

using Text = const std::string&;

constexpr double kDay = 86400;

// With one slash in front and none behind, or empty.
std::string read_root_path(Text path) {
  const std::size_t first = path.find_first_not_of('/');
  if (first == std::string::npos) return "";
  return "/" + path.substr(first, path.find_last_not_of('/') + 1 - first);
}

void declare_address(const FlagGroup& flags, ServerOptions& server) {
  flags.value("--host", "HOST", "The address to listen on (127.0.0.1)",
              [&](Text host) { server.host = host; });
  flags.value("--port", "N", "The port (8000); 0 takes any free one",
              [&](Text n) { server.port = read_count(n, 0, 65535); });
  flags.value("--uds", "PATH", "A Unix socket to listen on, in place of the host and port",
              [&](Text path) { server.unix_socket = read_name(path); });
  flags.value("--root-path", "PREFIX", "Also serve every route under this prefix, for a proxy",
              [&](Text path) { server.root_path = read_root_path(path); });
}

void declare_replies(const FlagGroup& flags, CommandLine& line) {
  ServerOptions& server = line.server;
  flags.values("--served-model-name", "NAME...", "What requests call the model",
               [&](Text name) { server.model_names.push_back(name); });
  flags.value("--seed", "N", "Starts the series of seeds for requests that give none",
              [&](Text n) { line.serving.seed = static_cast<std::uint64_t>(read_integer(n)); });
  flags.toggle("--enable-force-include-usage,!--no-enable-force-include-usage",
               "Report usage in every stream, asked for or not", server.always_stream_usage);
  flags.toggle("--return-tokens-as-token-ids,!--no-return-tokens-as-token-ids",
               "Logprobs name tokens as token_id:N, unless a request says otherwise",
               line.serving.tokens_as_ids);
  flags.toggle("--exclude-tools-when-tool-choice-none,!--no-exclude-tools-when-tool-choice-none",
               "With tool_choice none, keep the tools out of the prompt",
               line.serving.hide_unchosen_tools);
  flags.value("--per-request-spec-decode-metrics", "none|summary|detailed",
              "What each reply says about its speculation (summary)", [&](Text name) {
                server.speculation_detail = read_choice<SpeculationDetail>(
                    name, {{"none", SpeculationDetail::kNone},
                           {"summary", SpeculationDetail::kSummary},
                           {"detailed", SpeculationDetail::kDetailed}});
              });
  flags.toggle("--enable-prompt-tokens-details,!--no-enable-prompt-tokens-details",
               "Report cached tokens in usage (on by default)", server.report_cached_tokens);
  flags.value("--log-interval", "SECONDS", "Between lines of statistics; 0 for none (10)",
              [&](Text s) { server.log_seconds = read_number(s, 0, kDay); });
  flags.value("--keep-alive-interval", "SECONDS", "The longest silence in a stream (10)",
              [&](Text s) { server.keep_alive_seconds = read_number(s, 0.001, kDay); });
}

void declare_access(const FlagGroup& flags, ServerOptions& server) {
  flags.values("--api-key", "KEY...", "Demand one of these keys. By default: VLLM_API_KEY, if set",
               [&](Text key) { server.api_keys.push_back(read_name(key)); });
  flags.value("--allowed-origins", "JSON", "The web origins that may call the server, as a list",
              [&](Text list) { server.allowed_origins = read_strings(list); });
  flags.values("--allowed-hosts", "NAME...",
               "Names besides loopback that a request may give as its Host; *.example.com and * "
               "work. Without it, only a keyless server on loopback checks the Host",
               [&](Text list) {
                 for (Text name : read_strings(list))
                   server.allowed_hosts.push_back(read_name(name));
               });
}

void declare_tls(const FlagGroup& flags, TlsOptions& tls) {
  flags.value("--ssl-certfile", "FILE", "Speak HTTPS, with this certificate chain in PEM",
              [&](Text path) { tls.certificate = read_name(path); });
  flags.value("--ssl-keyfile", "FILE", "Its private key, unless the same file holds it",
              [&](Text path) { tls.key = read_name(path); });
  flags.value("--ssl-ca-certs", "FILE", "The authorities that sign clients' certificates",
              [&](Text path) { tls.authorities = read_name(path); });
  flags.value("--ssl-cert-reqs", "0|1|2",
              "Whether a client's certificate is not asked for, optional or required (0)",
              [&](Text n) { tls.client_certificates = read_count(n, 0, 2); });
  flags.value("--ssl-ciphers", "LIST", "OpenSSL's list of the ciphers for TLS 1.2",
              [&](Text list) { tls.ciphers = read_name(list); });
}

void declare_limits(const FlagGroup& flags, ServerLimits& limits) {
  flags.value("--max-body-size", "BYTES", "A larger request gets 413 (16M)",
              [&](Text n) { limits.max_body_bytes = read_count(n); });
  flags.value("--max-queued-seqs", "N",
              "A request past this many unfinished sequences gets 503; one request counts for at "
              "most an eighth of it (1024)",
              [&](Text n) { limits.max_queued_sequences = read_count(n); });
  flags.value("--idle-timeout", "SECONDS",
              "Drop a client that is silent, or falls behind 8 KiB/s, for so long (60)",
              [&](Text s) { limits.idle_seconds = read_number(s, 0.001, kDay); });
  flags.value("--shutdown-timeout", "SECONDS", "Left to running requests after SIGTERM (30)",
              [&](Text s) { limits.drain_seconds = read_number(s, 0, kDay); });
}

void report_tls_conflicts(const TlsOptions& tls, Findings& verdicts) {
  const auto needs_certificate = [&](const char* flag, bool given) {
    if (!given || !tls.certificate.empty()) return;
    verdicts.error("", flag, "the server has no certificate, so it would speak plain HTTP",
                   "add --ssl-certfile");
  };
  needs_certificate("--ssl-keyfile", !tls.key.empty());
  needs_certificate("--ssl-ca-certs", !tls.authorities.empty());
  needs_certificate("--ssl-cert-reqs", tls.client_certificates != 0);
  needs_certificate("--ssl-ciphers", !tls.ciphers.empty());
  if (tls.client_certificates != 0 && tls.authorities.empty()) {
    verdicts.error("", "--ssl-cert-reqs", "there is no authority to check clients against",
                   "add --ssl-ca-certs");
  } else if (tls.client_certificates == 0 && !tls.authorities.empty()) {
    verdicts.warning("", "--ssl-ca-certs", "clients are not asked for a certificate",
                     "add --ssl-cert-reqs 2 to require one");
  }
}

}  // namespace

void declare_server_flags(const FlagGroup& command, CommandLine& line) {
  declare_address(command.under("Server"), line.server);
  declare_replies(command.under("Server"), line);
  declare_access(command.under("Access"), line.server);
  declare_tls(command.under("Access"), line.server.tls);
  declare_limits(command.under("Limits"), line.server.limits);
}

void settle_server_flags(CommandLine& line) {
  ServerOptions& server = line.server;
  server.model_root = line.deployment.model.name;
  if (server.model_names.empty()) server.model_names = {server.model_root};
  const char* key = std::getenv("VLLM_API_KEY");
  if (server.api_keys.empty() && key != nullptr && *key != '\0') server.api_keys = {key};
  line.deployment.engine.paces_prefill = line.command == Command::kServe;
  report_tls_conflicts(server.tls, line.verdicts);
}

}  // namespace outrider
