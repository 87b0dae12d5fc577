#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace outrider {

// The user's files or request are at fault (exit status 1, HTTP 400). The message names the file,
// key or field, what was expected, what was found and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command line is at fault (exit status 2).
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

[[noreturn]] void abort_on_broken_invariant(const char* condition, const char* file, int line);

}  // namespace outrider

// For conditions that no input can break. Checked in every build.
#define OUTRIDER_ASSERT(condition) \
  ((condition) ? void()            \
               : ::outrider::abort_on_broken_invariant(#condition, __FILE_NAME__, __LINE__))
