#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace outrider::hub {

struct HttpRequest {
  std::string url;
  bool is_head = false;
  std::string range;    // "0-7", or empty
  std::string token;    // a bearer token, or empty
  long silent_seconds;  // how long to wait for the next byte
};

struct HttpResponse {
  std::string origin;        // that was asked
  std::string failure;       // why the exchange broke off, or empty
  bool is_hopeless = false;  // trying again would break off likewise
  bool is_silence = false;   // it broke off because nothing came in time
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::string redirect;                                     // an absolute URL, or empty

  std::string header(std::string_view name) const;  // empty if absent
};

// Takes a piece of a successful response's body, and says whether it wants more.
using BodySink = FunctionRef<bool(const HttpResponse& response, std::string_view piece)>;

// Single exchanges over libcurl: no retries, and no redirect is followed. Keeps connections for
// reuse. Any thread may call it.
class Http {
 public:
  Http();
  // Throws a Fault for headers past their limit, and whatever the sink throws.
  HttpResponse exchange(const HttpRequest& request, BodySink sink);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;
  Handle borrow();

  std::mutex mutex_;
  std::vector<Handle> idle_;
};

// "scheme://host:port" of an HTTP or HTTPS address, without a default port. Empty for any other.
std::string origin_of(const std::string& url);

// Percent-encodes all but letters, digits, "-._~" and the characters in `kept`.
std::string url_escape(std::string_view text, std::string_view kept = "");

}  // namespace outrider::hub
