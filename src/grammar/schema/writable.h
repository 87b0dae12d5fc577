#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "grammar/schema/schema_reader.h"
#include "grammar/schema/shapes.h"

namespace outrider::grammar {

// What a model may write for a shape, and for every shape inside it. Each alternative that is left
// has a member, so no output can start a value that it cannot finish. An object's `others` are
// disjoint here, and no key outside them is written.
class Writable {
 public:
  // Only `strings` can be written. Throws an Error if `root` has no value, or has one that
  // cannot be enforced and `policy` refuses it.
  Writable(Shapes& shapes, Shape root, DfaPtr strings, Unenforceable policy, Budget& budget);

  const Values& of(Shape shape) const { return values_.at(shape); }

  // A lower bound on how many values there are, up to kMany.
  std::uint32_t count(Shape shape, int depth = 0);
  std::uint32_t count_items(const ArraySet& array);  // at whichever place has the fewest

 private:
  void collect(Shapes& shapes, Shape root);
  void narrow_strings(Values& values);
  void partition_keys(Shapes& shapes, ObjectSet& object);
  void find_inhabited();
  bool has_member(const ArraySet& array) const;
  bool has_member(const ObjectSet& object);
  void prune(Values& values);
  void check_exact(Shape root);
  [[noreturn]] void explain_emptiness(Shape root);
  bool is_inhabited(Shape shape) const { return shape < inhabited_.size() && inhabited_[shape]; }

  DfaPtr strings_;
  Unenforceable policy_;
  Budget& budget_;
  std::map<Shape, Values> values_;
  std::vector<bool> inhabited_;
  std::map<Shape, std::uint32_t> counts_;
};

}  // namespace outrider::grammar
