#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/json_fwd.h"
#include "text/prompt_text.h"

namespace outrider::jinja {

class Value;
struct Arguments;
struct Object;

using List = std::vector<Value>;
using Dict = std::vector<std::pair<Value, Value>>;  // in order of insertion

// A Python value. Copies are cheap, since strings, lists and dicts are immutable and shared.
// Strings are valid UTF-8, and plain unless made from a PromptText. Accessors throw an Error if the
// value is of another kind.
class Value {
 public:
  enum class Kind {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kString,
    kList,
    kDict,
    kLongInteger,  // past 64 bits: it prints exactly, and computes as a float
    kObject
  };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool value) : data_(value) {}
  template <std::integral Integer>
  Value(Integer value) : data_(static_cast<std::int64_t>(value)) {}
  Value(double value) : data_(value) {}
  Value(PromptText text);
  Value(std::string text) : Value(PromptText(std::move(text))) {}
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items);
  Value(Dict entries);
  Value(std::shared_ptr<Object> object) : data_(std::move(object)) {}
  // NOLINTEND(google-explicit-constructor)

  // Out of line: inlining a variant's copy everywhere doubles the time to compile.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value tuple(List items);
  static Value long_integer(std::string digits);
  static Value from_json(const Json& json);
  // For what comes with the model or from the command line: its strings are markup.
  static Value from_trusted_json(const Json& json);

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  std::string_view type_name() const;
  bool is_undefined() const { return kind() == Kind::kUndefined; }
  bool is_none() const { return kind() == Kind::kNone; }
  bool is_absent() const { return is_undefined() || is_none(); }
  bool is_integral() const { return kind() == Kind::kInteger || kind() == Kind::kBool; }
  bool is_number() const { return is_integral() || kind() == Kind::kFloat || is_long_integer(); }
  bool is_long_integer() const { return kind() == Kind::kLongInteger; }
  bool is_string() const { return kind() == Kind::kString; }
  bool is_list() const { return kind() == Kind::kList; }  // or a tuple
  bool is_tuple() const;
  bool is_dict() const { return kind() == Kind::kDict; }
  bool is_object() const { return kind() == Kind::kObject; }

  bool truthy() const;
  std::int64_t integer() const;
  double number() const;
  const std::string& digits() const;  // of a long integer
  const std::string& string() const { return text().str(); }
  const PromptText& text() const;
  const List& list() const;
  const Dict& dict() const;
  Object& object() const;

  // What a loop visits, as a list: items, keys or characters; nothing if undefined.
  Value iterated() const;
  std::size_t length() const;

  // Memory that a copy of the top level would take, and of every level.
  std::size_t shallow_bytes() const;
  std::size_t deep_bytes() const;

  friend bool operator==(const Value& a, const Value& b);

 private:
  template <class Items>
  struct Container;
  using ListPointer = std::shared_ptr<const Container<List>>;
  using DictPointer = std::shared_ptr<const Container<Dict>>;

  int depth() const;
  void require(bool condition, std::string_view expected) const;

  std::variant<std::monostate, std::nullptr_t, bool, std::int64_t, double,
               std::shared_ptr<const PromptText>, ListPointer, DictPointer,
               std::shared_ptr<const std::string>, std::shared_ptr<Object>>
      data_;
};

// The value under a key, or null.
const Value* find(const Dict& dict, const Value& key);
const Value* find_named(const Dict& dict, std::string_view name);
void assign(Dict& dict, Value key, Value value);

// Throws an Error if a string of this size is past the limit.
void check_text_size(std::size_t bytes);

struct Arguments {
  // The argument at a position or with a name; else `fallback`.
  Value get(std::size_t position, std::string_view name, const Value& fallback = {}) const;
  Value required(std::size_t position, std::string_view name) const;

  List positional;
  Dict keywords;
};

// A function, a namespace or a loop. These are mutable or refer to a scope, so they cannot be
// stored in other values: that rules out cycles, and a macro that outlives its scope.
struct Object {
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(std::string_view /*name*/) { return {}; }
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);
  virtual void set_attribute(std::string_view name, const Value& value);
};

Value make_function(std::function<Value(const Arguments&)> function);
Value make_namespace(const Dict& attributes);

// Throws an Error if `value` is an Object.
const Value& storable(const Value& value);

}  // namespace outrider::jinja
