#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "grammar/regex/patterns.h"
#include "grammar/schema/shapes.h"

namespace outrider::grammar {

// What becomes of a keyword that is malformed, or that cannot be enforced.
enum class Unenforceable : std::uint8_t { kRefuse, kIgnore };

// Reads a JSON Schema of any draft into shapes. Each part is read when its values are first asked
// for, and a fault is then an Error that says where it is.
class SchemaReader {
 public:
  SchemaReader(const Json& root, Unenforceable policy, Shapes& shapes, Patterns& patterns,
               Budget& budget)
      : root_(root), policy_(policy), shapes_(shapes), patterns_(patterns), budget_(budget) {}

  Shape root() { return shape_of(root_, ""); }

 private:
  class Part;

  Shape shape_of(const Json& schema, std::string path);
  Values constant(const Json& value);
  const Json& target_of(const std::string& reference);
  const Json& find_target(const std::string& reference);
  void index_names(const Json& part);

  const Json& root_;
  Unenforceable policy_;
  Shapes& shapes_;
  Patterns& patterns_;
  Budget& budget_;
  std::map<const Json*, Shape> known_;
  std::map<std::string, const Json*> targets_;
  std::map<std::string, const Json*> named_;  // by $id, or by "#" and $anchor
};

}  // namespace outrider::grammar
