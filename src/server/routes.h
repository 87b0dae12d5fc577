#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "server/http.h"

namespace outrider {

enum class Route : std::uint8_t {
  kPage,
  kHealth,
  kMetrics,
  kVersion,
  kModels,
  kModel,
  kTokenizerInfo,
  kTokenize,
  kDetokenize,
  kCountMessageTokens,
  kCountResponseTokens,
  kCompletions,
  kChat,
  kResponses,
  kMessages,
  kRetrieveResponse,
  kDeleteResponse,
  kInputItems,
};

struct Destination {
  Route route;
  std::string name;  // of the model or the response that the path names, unescaped
};

// Whether the request's path is one that needs no key.
bool is_public(const HttpRequest& head);

// Throws an ApiError: 404, or 405 if the path takes other methods.
Destination find_destination(const HttpRequest& head);

// Those that the path takes, for an Allow header.
std::string allowed_methods(const HttpRequest& head);

// A URL's query, as an object of strings.
Json parse_query(std::string_view query);

}  // namespace outrider
