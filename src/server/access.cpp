#include "server/access.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <cctype>

namespace outrider {
namespace {

// The work depends on the length of `offered` alone.
bool equal_in_constant_time(std::string_view offered, std::string_view key) {
  if (key.empty()) return false;
  volatile std::size_t difference = offered.size() ^ key.size();
  for (std::size_t i = 0; i < offered.size(); ++i) {
    difference = difference | static_cast<unsigned char>(offered[i] ^ key[i % key.size()]);
  }
  return difference == 0;
}

bool starts_in_any_case(std::string_view text, std::string_view start) {
  return text.size() >= start.size() && strncasecmp(text.data(), start.data(), start.size()) == 0;
}

bool is_allowed(std::string_view origin, const std::vector<std::string>& origins) {
  return std::any_of(origins.begin(), origins.end(), [&](const std::string& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

// "Example.com.:80" gives "example.com", and "[::1]:80" gives "::1".
std::string host_name(std::string_view host) {
  if (host.starts_with('[')) {
    host = host.substr(1, host.find(']') - 1);
  } else if (host.find(':') == host.rfind(':')) {
    host = host.substr(0, host.find(':'));
  }
  if (host.ends_with('.')) host.remove_suffix(1);
  std::string name(host);
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name;
}

bool is_loopback(const std::string& name) {
  if (in_addr address{}; inet_pton(AF_INET, name.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
           address.s_addr == INADDR_ANY;
  }
  return name == "::1" || name == "localhost" || name.ends_with(".localhost");
}

}  // namespace

bool names_a_foreign_host(const HttpRequest& request, const ServerOptions& options) {
  if (request.header("host").empty()) return false;  // a browser always sends one
  const std::string name = host_name(request.header("host"));
  if (is_loopback(name) || name == host_name(options.host)) return false;
  return std::ranges::none_of(options.allowed_hosts, [&](const std::string& allowed) {
    const std::string pattern = host_name(allowed);
    if (pattern.starts_with("*.")) return name.ends_with(pattern.substr(1));
    return pattern == "*" || pattern == name;
  });
}

std::string path_within(std::string_view root_path, std::string_view path) {
  if (root_path.empty() || !path.starts_with(root_path)) return std::string(path);
  const std::string_view rest = path.substr(root_path.size());
  if (rest.empty()) return "/";
  return std::string(rest.starts_with('/') ? rest : path);
}

std::optional<std::size_t> key_holder(const HttpRequest& request,
                                      const std::vector<std::string>& keys) {
  if (keys.empty()) return 0;
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view authorization = request.header("authorization");
  const std::string_view bearer =
      starts_in_any_case(authorization, kScheme) ? authorization.substr(kScheme.size()) : "";
  std::optional<std::size_t> found;
  for (const std::string_view offered : {request.header("x-api-key"), bearer}) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (equal_in_constant_time(offered, keys[i])) found = i;
    }
  }
  return found;
}

HttpHeaders cors_headers(const HttpRequest& request, const std::vector<std::string>& origins) {
  if (origins.empty()) return {};
  HttpHeaders headers{{"Vary", "Origin"}};
  const std::string_view origin = request.header("origin");
  if (origin.empty() || !is_allowed(origin, origins)) return headers;
  headers.emplace_back("Access-Control-Allow-Origin", is_allowed("*", origins) ? "*" : origin);
  if (request.method == "OPTIONS") {
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, DELETE, OPTIONS");
    headers.emplace_back("Access-Control-Allow-Headers",
                         request.header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  } else {
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

bool is_foreign_form(const HttpRequest& request, const std::vector<std::string>& origins) {
  const std::string_view origin = request.header("origin");
  return request.method == "POST" && !origin.empty() && !is_allowed(origin, origins) &&
         !starts_in_any_case(request.header("content-type"), "application/json");
}

}  // namespace outrider
