#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/builder.h"
#include "grammar/match/object_rule.h"
#include "grammar/schema/writable.h"

namespace outrider::grammar {

struct JsonOptions {
  Unenforceable policy = Unenforceable::kRefuse;
  Order order = Order::kListed;
  DfaPtr strings = Dfa::everything();  // that can be written
  std::optional<ObjectSet> within;     // the value must be one of these as well
};

// The rules for one schema. JSON is laid out on one line, with ", " and ": ", so that a model
// cannot wander off into blanks, and so that more of the text is forced.
class JsonRules {
 public:
  // Throws an Error if the schema is malformed, past the limits, empty or refused.
  JsonRules(const Json& schema, const JsonOptions& options, Builder& builder);

  const Rule* root() { return rule(root_); }

  // For formats that write the outermost object in a way of their own.
  const Values& root_values() const { return values(root_); }
  const Values& values(Shape shape) const { return writable_.of(shape); }
  const Rule* rule(const Values& values);

 private:
  const Rule* rule(Shape shape) { return rule(values(shape)); }
  const Rule* later(Shape shape);
  const Rule* outermost(const Values& values);
  const Rule* number(const NumberSet& numbers);
  const Rule* array(const ArraySet& array);
  const Rule* object(const ObjectSet& object);

  Builder& builder_;
  Rules& rules_;
  Order order_;
  Shapes shapes_;
  SchemaReader reader_;
  Shape root_;
  Writable writable_;
  std::map<Shape, ForwardRule*> promised_;
  std::vector<Shape> owed_;
};

}  // namespace outrider::grammar
