#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "server/http.h"

namespace outrider {

// Tells of the fields of requests that had no effect: the client each time, and the log once for
// each name. Any thread may use it.
class IgnoredFields {
 public:
  void report(const std::vector<std::string>& names, HttpHeaders& headers);

 private:
  bool is_news(const std::string& name);

  std::mutex mutex_;
  std::set<std::string> logged_;
};

// Whether a header's value may hold `c` wherever it stands.
constexpr bool is_visible_ascii(char c) { return c > ' ' && c <= '~'; }

}  // namespace outrider
