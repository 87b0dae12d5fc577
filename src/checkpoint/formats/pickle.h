#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace outrider {

// A pickle read as a description. Where Python would import a name or call it, this only notes
// that the pickle asked: there is no means here to run anything.
class Pickle {
 public:
  enum class Kind : std::uint8_t {
    kNone,
    kInteger,  // booleans too
    kString,
    kGlobal,        // `module`.`text`
    kTuple,         // `items`
    kDict,          // `pairs`
    kCall,          // `items`: the callable and its arguments; `pairs`: what was set on the result
    kPersistentId,  // `items`: the id
  };

  struct Value {
    Kind kind;
    std::int64_t integer = 0;
    std::string_view module;
    std::string_view text;
    std::vector<const Value*> items;
    std::vector<std::pair<const Value*, const Value*>> pairs;
  };

  using GlobalFilter = FunctionRef<bool(std::string_view module, std::string_view name)>;

  // `bytes` must outlive it. Throws a Fault for damage, for an opcode that a dictionary of tensors
  // does not need, and for a global that is not allowed.
  Pickle(std::string_view bytes, GlobalFilter is_allowed);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }

 private:
  std::deque<Value> values_;  // flat, so that neither nesting nor cycles can cause recursion
  const Value* root_;
};

}  // namespace outrider
