#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace outrider {

// What is wrong with a file, and what to do if the thrower knows. The catcher names the file.
class Fault : public Error {
 public:
  explicit Fault(std::string problem, std::string fix = "")
      : Error(fix.empty() ? problem : problem + "; " + fix),
        problem_(std::move(problem)),
        fix_(std::move(fix)) {}

  const std::string& problem() const { return problem_; }
  const std::string& fix() const { return fix_; }

 private:
  std::string problem_;
  std::string fix_;
};

// The start of a text that a file or a server supplied, short enough to quote.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLimit = 200;
  return text.size() <= kLimit ? std::string(text) : std::string(text.substr(0, kLimit)) + "...";
}

}  // namespace outrider
