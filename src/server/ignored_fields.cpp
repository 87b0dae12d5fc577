#include "server/ignored_fields.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace outrider {

void IgnoredFields::report(const std::vector<std::string>& names, HttpHeaders& headers) {
  constexpr std::size_t kMaxHeaderBytes = 1024;  // proxies have little room for headers
  std::string list;
  for (std::string name : names) {
    std::ranges::replace_if(name, [](char c) { return !is_visible_ascii(c) || c == ','; }, '?');
    if (is_news(name)) log::warning("A request has {}, which has no effect here", name);
    if (list.size() < kMaxHeaderBytes) list.append(list.empty() ? "" : ", ") += name;
  }
  if (!list.empty()) headers.emplace_back("X-Outrider-Ignored", std::move(list));
}

bool IgnoredFields::is_news(const std::string& name) {
  constexpr std::size_t kMaxLogged = 256;
  const std::scoped_lock lock(mutex_);
  return logged_.size() < kMaxLogged && logged_.insert(name).second;
}

}  // namespace outrider
