#pragma once

#include <string>
#include <vector>

#include "server/http.h"

namespace outrider {

// Whether the request carries one of `keys`, as a bearer token or in x-api-key; true if there are
// none. The time taken says nothing of how much of a key was right.
bool has_api_key(const HttpRequest& request, const std::vector<std::string>& keys);

// The headers that let a page of an allowed origin read the response, or go on after a preflight.
HttpHeaders cors_headers(const HttpRequest& request, const std::vector<std::string>& origins);

// Whether a page of a foreign origin sent this as a form, which browsers do without a preflight.
bool is_foreign_form(const HttpRequest& request, const std::vector<std::string>& origins);

}  // namespace outrider
