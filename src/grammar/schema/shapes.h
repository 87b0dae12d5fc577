#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "grammar/budget.h"
#include "grammar/schema/values.h"

namespace outrider::grammar {

// Sets of JSON values, closed under intersection, union and difference. A shape is worked out
// when it is first asked for, and only one level deep, so recursive schemas stay finite.
class Shapes {
 public:
  explicit Shapes(Budget& budget);

  Shape define(std::function<Values()> work_out);
  Shape both(Shape a, Shape b);
  Shape negated(Shape shape);

  // Throws an Error if it is defined by itself, with no array or object between.
  const Values& values(Shape shape);

  Values intersect(const Values& a, const Values& b);
  Values subtract(Values a, const Values& b);
  void add(Values& sum, const Values& more);

  // What `object` says of a key that names none of its properties.
  Property other_property(const ObjectSet& object, const std::string& name);

 private:
  struct Node {
    std::function<Values()> work_out;
    std::vector<Shape> factors;  // of an intersection; else only itself
    std::optional<Shape> negation;
    bool is_negation = false;
    bool is_in_hand = false;
    std::optional<Values> values;
  };

  // Each gives nothing if the result is plainly empty.
  std::optional<NumberSet> intersect(const NumberSet& a, const NumberSet& b);
  std::optional<TextSet> intersect(const TextSet& a, const TextSet& b);
  std::optional<ArraySet> intersect(const ArraySet& a, const ArraySet& b);
  std::optional<ObjectSet> intersect(const ObjectSet& a, const ObjectSet& b);
  template <class Set>
  std::vector<Set> intersect(const std::vector<Set>& a, const std::vector<Set>& b);

  // The ways in which a member of `a` can fail to be one of `b`.
  static std::vector<NumberSet> escapes(const NumberSet& a, const NumberSet& b);
  std::vector<TextSet> escapes(const TextSet& a, const TextSet& b);
  std::vector<ArraySet> escapes(const ArraySet& a, const ArraySet& b);
  std::vector<ObjectSet> escapes(const ObjectSet& a, const ObjectSet& b);
  template <class Set>
  void subtract(std::vector<Set>& a, const std::vector<Set>& b);

  // These may miss an empty set, where it is empty only deep inside.
  bool is_surely_empty(Shape shape, int depth);
  bool is_surely_empty(const ArraySet& array, int depth);
  bool is_surely_empty(const ObjectSet& object, int depth);
  bool is_surely_within(Shape a, Shape b);
  void drop_empty(Values& values);  // or a list of conditions would double them with each

  void spend_on(const Values& values);

  Budget& budget_;
  std::deque<Node> nodes_;
  std::map<std::vector<Shape>, Shape> intersections_;
  std::set<std::string> tags_;  // names that have told branches apart, and are probed first
  int depth_ = 0;               // shapes in hand
  int probes_ = 0;              // calls of is_surely_empty in hand
};

}  // namespace outrider::grammar
