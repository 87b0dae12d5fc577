#include "server/api.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/json_outline.h"
#include "base/overloaded.h"
#include "server/access.h"
#include "server/api_error.h"
#include "server/generation.h"
#include "server/messages_api.h"
#include "server/metrics_text.h"
#include "server/openai_writers.h"
#include "server/page.h"
#include "server/responses_api.h"
#include "server/token_routes.h"
#include "text/field.h"
#include "text/utf8.h"

namespace outrider {

enum class Api::Route : std::uint8_t {
  kPage,
  kHealth,
  kMetrics,
  kVersion,
  kModels,
  kTokenize,
  kDetokenize,
  kCountTokens,
  kCompletions,
  kChat,
  kResponses,
  kMessages,
};

namespace {

using Route = Api::Route;

// Estimates of what reading a request takes: copies of its text and their tokens, and its trees.
constexpr std::size_t kBytesPerBodyByte = 12;
constexpr std::size_t kBytesPerJsonValue = 160;

struct Endpoint {
  std::string_view method;
  std::string_view path;
  Route route;
  bool needs_key = true;
};

constexpr Endpoint kEndpoints[] = {
    {"GET", "/", Route::kPage, false},
    {"GET", "/health", Route::kHealth, false},
    {"GET", "/ping", Route::kHealth, false},
    {"POST", "/ping", Route::kHealth, false},
    {"GET", "/metrics", Route::kMetrics, false},
    {"GET", "/version", Route::kVersion},
    {"GET", "/v1/models", Route::kModels},
    {"POST", "/tokenize", Route::kTokenize},
    {"POST", "/detokenize", Route::kDetokenize},
    {"POST", "/v1/completions", Route::kCompletions},
    {"POST", "/v1/chat/completions", Route::kChat},
    {"POST", "/v1/responses", Route::kResponses},
    {"POST", "/v1/messages", Route::kMessages},
    {"POST", "/v1/messages/count_tokens", Route::kCountTokens},
};

// The endpoint with the request's path and, if there is one, its method too.
const Endpoint* find_endpoint(const HttpRequest& request) {
  std::string_view path = request.path;
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const Endpoint* found = nullptr;
  for (const Endpoint& endpoint : kEndpoints) {
    if (endpoint.path == path && (found == nullptr || endpoint.method == request.method)) {
      found = &endpoint;
    }
  }
  return found;
}

HttpResponse json_response(const Json& body, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, dump_json(body)};
}

HttpResponse error_response(const HttpRequest& head, const ApiError& error) {
  HttpResponse response = json_response(
      head.path.starts_with("/v1/messages") ? error.as_anthropic() : error.as_openai(),
      error.status());
  if (error.status() == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

HttpResponse page_response() {
  return {.headers = {{"Content-Type", "text/html; charset=utf-8"},
                      // Trusted Types make any write of markup from the script an error.
                      {"Content-Security-Policy",
                       "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                       "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
                       "frame-ancestors 'none'; require-trusted-types-for 'script'"}},
          .body = std::string(chat_page())};
}

std::string reply_id(const HttpRequest& head, const Json& body) {
  std::string id(head.header("x-request-id"));
  if (id.empty()) id = Field(body)["request_id"].string().value_or("");
  constexpr std::size_t kMaxBytes = 256;  // every chunk of a stream repeats it
  if (id.size() > kMaxBytes) fail("the request's id is longer than {} bytes", kMaxBytes);
  return id.empty() ? random_id() : id;
}

// The parser reads it as null, so a client's fault in arithmetic would select the default.
void refuse_nan(std::string_view text, const JsonOutline& outline) {
  constexpr std::size_t kQuotedBytes = 40;
  for (const OddNumber& number : outline.odd_numbers) {
    const std::size_t at = number.at;
    if (!text.substr(at).starts_with(kNanWord)) continue;
    const std::size_t start = at - std::min(at, kQuotedBytes);
    fail("the body: expected a number or null, found NaN, after `{}`",
         utf8::repaired(text.substr(start, at - start)));
  }
}

std::size_t bytes_of(const Json& value) {
  std::size_t bytes = kBytesPerJsonValue;
  if (value.is_string()) bytes += value.get_ref<const std::string&>().size();
  if (!value.is_structured()) return bytes;
  for (auto part = value.begin(); part != value.end(); ++part) {
    bytes += (value.is_object() ? part.key().size() : 0) + bytes_of(*part);
  }
  return bytes;
}

// The prompt turns into tokens. Anything else may be kept as it is, such as the tools' schemas.
std::size_t settings_bytes(const Json& body) {
  std::size_t bytes = 0;
  for (const auto& [key, value] : body.get_ref<const Json::object_t&>()) {
    const bool is_prompt =
        key == "prompt" || key == "messages" || key == "input" || key == "system";
    if (!is_prompt) bytes += bytes_of(value);
  }
  return bytes;
}

std::unique_ptr<ReplyWriter> make_writer(Route route, const Reply& reply, const Json& body) {
  if (route == Route::kCompletions) return make_completion_writer(reply);
  if (route == Route::kChat) return make_chat_writer(reply);
  return route == Route::kMessages ? make_messages_writer(reply)
                                   : make_responses_writer(reply, body);
}

}  // namespace

std::optional<HttpResponse> Api::screen(const HttpRequest& head) {
  auto response = answer_from_head(head);
  if (!response) return std::nullopt;
  return with_cors(head, std::move(*response));
}

std::optional<HttpResponse> Api::answer_from_head(const HttpRequest& head) const {
  if (head.method == "OPTIONS") return HttpResponse{};
  const Endpoint* endpoint = find_endpoint(head);
  if ((endpoint == nullptr || endpoint->needs_key) && !key_holder(head, options_.api_keys)) {
    HttpResponse response = json_response({{"error", "Unauthorized"}}, 401);
    response.headers.emplace_back("WWW-Authenticate", "Bearer");
    return response;
  }
  if (endpoint == nullptr) {
    return error_response(head,
                          {404, "no such route: " + utf8::excerpt(utf8::repaired(head.path))});
  }
  if (endpoint->method != head.method) {
    HttpResponse response =
        error_response(head, {405, fmt::format("{} takes {}", endpoint->path, endpoint->method)});
    response.headers.emplace_back("Allow", endpoint->method);
    return response;
  }
  if (is_foreign_form(head, options_.allowed_origins)) {
    return error_response(head, {403, "a page must send its body as application/json"});
  }
  switch (endpoint->route) {
    case Route::kPage:
      return page_response();
    case Route::kHealth:
      return HttpResponse{.status = engine_.is_alive() ? 200 : 503};
    case Route::kMetrics:
      return HttpResponse{.headers = {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
                          .body = prometheus_text(engine_.totals(), options_.model_names.front())};
    case Route::kVersion:
      return json_response({{"version", OUTRIDER_VERSION}});
    case Route::kModels:
      return json_response(list_models());
    default:
      return std::nullopt;
  }
}

Json Api::list_models() const {
  Json models = Json::array();
  for (const std::string& name : options_.model_names) {
    models.push_back({{"id", name},
                      {"object", "model"},
                      {"created", started_},
                      {"owned_by", "outrider"},
                      {"root", options_.model_root},
                      {"parent", nullptr},
                      {"max_model_len", model_.limits().max_context},
                      {"permission", Json::array()}});
  }
  return {{"object", "list"}, {"data", std::move(models)}};
}

void Api::serve(HttpRequest request, Exchange& exchange) {
  const auto respond = [&](HttpResponse response) {
    exchange.respond(with_cors(request, std::move(response)));
  };
  try {
    RequestMemory::Claim claim = exchange.new_claim();
    Json body = read_body(std::exchange(request.body, {}), claim);
    switch (const Route route = find_endpoint(request)->route) {
      case Route::kTokenize:
        return respond(json_response(tokenize(model_, body)));
      case Route::kDetokenize:
        return respond(json_response(detokenize(model_, body)));
      case Route::kCountTokens:
        return respond(json_response(count_message_tokens(model_, body)));
      default:
        return answer_generation(route, request, std::move(body), claim, exchange);
    }
  } catch (const std::exception&) {
    respond(error_response(request, ApiError::current()));
  }
}

Json Api::read_body(std::string_view text, RequestMemory::Claim& claim) const {
  Json body;
  try {
    const JsonOutline outline = outline_json(text, "the body", KeyOrder::kKept);
    refuse_nan(text, outline);
    claim.require(kBytesPerBodyByte * text.size() + kBytesPerJsonValue * outline.values);
    body = parse_json(text, "the body");
  } catch (const Overloaded&) {
    throw;
  } catch (const Error& error) {
    throw ApiError::malformed(error.what());
  }
  if (!body.is_object()) throw ApiError::malformed("the body must be a JSON object");

  const std::string name = Field(body)["model"].string().value_or("");
  const std::vector<std::string>& served = options_.model_names;
  if (!name.empty() && std::find(served.begin(), served.end(), name) == served.end()) {
    throw ApiError(404,
                   fmt::format("The model `{}` does not exist. This server has `{}`.",
                               utf8::excerpt(name), served.front()),
                   "model");
  }
  return body;
}

Request Api::read_generation(Route route, const Json& body) const {
  if (route == Route::kCompletions) return read_completion_request(model_, body);
  if (route == Route::kChat) return read_chat_request(model_, body);
  if (route == Route::kResponses)
    return read_chat_request(model_, chat_from_responses(model_, body));
  Field(body)["max_tokens"].required();
  return read_chat_request(model_, chat_from_messages(model_, body));
}

void Api::answer_generation(Route route, const HttpRequest& head, Json body,
                            RequestMemory::Claim& claim, Exchange& exchange) {
  Reply reply{.model = model_,
              .server = options_,
              .max_draft_depth = engine_.max_draft_depth(),
              .id = reply_id(head, body),
              .created = std::time(nullptr),
              .request = read_generation(route, body),
              .settings_bytes = settings_bytes(body)};
  reply.outputs.resize(reply.request.choices.size());
  const auto writer = make_writer(route, reply, body);
  body = nullptr;  // it may be large, and the wait long
  generate(engine_, reply, *writer, claim, exchange, cors_headers(head, options_.allowed_origins));
}

HttpResponse Api::refusal(const HttpRequest& head, int status, std::string message) {
  return with_cors(head, error_response(head, {status, message}));
}

HttpResponse Api::with_cors(const HttpRequest& head, HttpResponse response) const {
  for (auto& header : cors_headers(head, options_.allowed_origins)) {
    response.headers.push_back(std::move(header));
  }
  return response;
}

}  // namespace outrider
