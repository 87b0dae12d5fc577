#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "server/http.h"

namespace outrider {

// Which of `keys` the request carries, as a bearer token or else in x-api-key. With no keys, every
// request is holder 0. The time taken says nothing of how much of a key was right.
std::optional<std::size_t> key_holder(const HttpRequest& request,
                                      const std::vector<std::string>& keys);

// The headers that let a page of an allowed origin read the response, or go on after a preflight.
HttpHeaders cors_headers(const HttpRequest& request, const std::vector<std::string>& origins);

// Whether a page of a foreign origin sent this as a form, which browsers do without a preflight.
bool is_foreign_form(const HttpRequest& request, const std::vector<std::string>& origins);

}  // namespace outrider
