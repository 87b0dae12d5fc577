#pragma once

#include <ctime>
#include <span>
#include <string_view>

#include "base/error.h"
#include "text/jinja/value.h"

namespace outrider::jinja {

// Thrown by raise_exception. Its message is the template's own, for the client to read.
class Rejection : public Error {
 public:
  using Error::Error;
};

// A filter, a test or a method.
struct Builtin {
  std::string_view name;
  Value (*function)(const Value& self, const Arguments& arguments);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

// An unknown name is an Error here, not when parsing: published templates name filters that do not
// exist, in branches that are never taken.
Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& self, const Arguments& arguments);

// The filters that work on a sequence of items; part of apply_filter.
std::span<const Builtin> sequence_filters();

// `self.name` as a function, or undefined.
Value bound_method(const Value& self, std::string_view name);

// range, namespace, dict, raise_exception and strftime_now.
Dict global_functions(std::time_t now);

// A dict's entries as (key, value) tuples, and items printed with a separator between them.
Value items_of(const Value& dict);
Value joined(const List& items, const PromptText& separator);

}  // namespace outrider::jinja
