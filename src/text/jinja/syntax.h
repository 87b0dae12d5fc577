#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace outrider::jinja {

// A node of a template's syntax tree. Each kind's comment lists its children.
struct Node {
  enum class Kind : std::uint8_t {
    // Expressions
    kLiteral,      // `value`
    kVariable,     // `name`
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value, ...
    kAttribute,    // subject; `name`
    kSubscript,    // subject, key
    kSlice,        // subject, start, stop, step
    kCall,         // function, arguments
    kFilter,       // subject, arguments; `name`
    kTest,         // subject, arguments; `name`
    kNamed,        // a keyword argument's value, or a parameter's default; `name`
    kSpread,       // a list of arguments: *x
    kSpreadNamed,  // a dict of keyword arguments: **x
    kBinary,       // left, right; `op`
    kComparison,   // the first operand, then a kComparand for each other
    kComparand,    // operand; `op`
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kConditional,  // value, condition, alternative
    kCapture,      // a body, whose output is the value
    kMacro,        // body, then a kNamed for each parameter; `name`

    // Statements
    kText,    // `name` holds it
    kOutput,  // expression
    kBody,    // statements
    kWith,    // a kSet for each variable, whose value does not see the others; then the body
    kIf,      // condition, body, condition, body, ...; `else` has the condition true
    kFor,     // target, items, condition, body, the body of `else`
    kSet,     // target, value. A target is a kVariable, a kAttribute or a kTuple of targets
    kBreak,
    kContinue,
  };

  Kind kind;
  Operator op{};
  int line = 0;
  int height = 1;  // of the tree from here down
  std::string name;
  Value value;
  std::vector<Node> children;
};

// Gives a kBody. Throws an Error that gives the line.
Node parse(std::string_view source);

}  // namespace outrider::jinja
