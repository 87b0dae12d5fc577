#include "server/access.h"

#include <strings.h>

#include <algorithm>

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

}  // namespace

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
    headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, OPTIONS");
    headers.emplace_back("Access-Control-Allow-Headers",
                         request.header("access-control-request-headers"));
    headers.emplace_back("Access-Control-Max-Age", "600");
  }
  return headers;
}

bool is_foreign_form(const HttpRequest& request, const std::vector<std::string>& origins) {
  const std::string_view origin = request.header("origin");
  return request.method == "POST" && !origin.empty() && !is_allowed(origin, origins) &&
         !starts_in_any_case(request.header("content-type"), "application/json");
}

}  // namespace outrider
