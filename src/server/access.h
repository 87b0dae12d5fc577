#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http.h"
#include "server/options.h"

namespace outrider {

// Which of `keys` the request carries, as a bearer token or else in x-api-key. With no keys, every
// request is holder 0. The time taken says nothing of how much of a key was right.
std::optional<std::size_t> key_holder(const HttpRequest& request,
                                      const std::vector<std::string>& keys);

// Whether Host is neither loopback, nor the server's --host, nor one of its allowed hosts. A web
// page can reach a local server by pointing its own name at 127.0.0.1, but cannot hide that name.
bool names_a_foreign_host(const HttpRequest& request, const ServerOptions& options);

constexpr std::string_view kForeignHost =
    "the Host header does not name this server; to reach it by another name, as through a proxy, "
    "list that name in --allowed-hosts";

// `path` without `root_path` at its start. A proxy may or may not have taken that off already.
std::string path_within(std::string_view root_path, std::string_view path);

// The headers that let a page of an allowed origin read the response, or go on after a preflight.
HttpHeaders cors_headers(const HttpRequest& request, const std::vector<std::string>& origins);

// Whether a page of a foreign origin sent this as a form, which browsers do without a preflight.
bool is_foreign_form(const HttpRequest& request, const std::vector<std::string>& origins);

}  // namespace outrider
